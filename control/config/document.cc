#include "control/config/document.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "control/config/surrogates.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

constexpr std::array<absl::string_view, 5> kNullSpellings = {"", "~", "null", "Null", "NULL"};
constexpr std::array<absl::string_view, 6> kTags = {"str", "int", "float", "bool", "seq", "map"};

template <typename... Parts>
absl::Status InvalidAt(Position position, const Parts&... parts) {
  return Invalid(position.ToString(), ": ", parts...);
}

Position ToPosition(const yaml_mark_t& mark) {
  return {static_cast<uint32_t>(mark.line + 1), static_cast<uint32_t>(mark.column + 1)};
}

const char* AsText(const yaml_char_t* text) { return reinterpret_cast<const char*>(text); }

// Adds to `mapping` the entries of `source` that it lacks (yaml.org/type/merge.html).
absl::Status MergeEntries(const YamlNode& source, std::set<absl::string_view>& keys,
                          YamlNode& mapping) {
  if (source.kind != YamlNode::Kind::kMapping) {
    return InvalidAt(source.position, "\"<<\" takes a mapping, or a list of them");
  }
  for (const YamlNode::Entry& entry : source.entries) {
    if (!keys.contains(entry.key->text)) mapping.entries.push_back(entry);
  }
  for (const YamlNode::Entry& entry : source.entries) keys.insert(entry.key->text);
  return absl::OkStatus();
}

// libyaml's reading of a text, which must outlive it.
struct Events {
  explicit Events(absl::string_view text) {
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const yaml_char_t*>(text.data()),
                                 text.size());
  }
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events() {
    yaml_event_delete(&event);
    yaml_parser_delete(&parser);
  }

  bool Advance() {
    yaml_event_delete(&event);
    return yaml_parser_parse(&parser, &event) == 1;
  }

  absl::string_view scalar() const {
    return {AsText(event.data.scalar.value), event.data.scalar.length};
  }

  yaml_parser_t parser = {};
  yaml_event_t event = {};
};

// Pulls events from libyaml one by one, so that it stops as soon as a limit is passed.
class Parser {
 public:
  enum class Input : bool { kConfig, kStream };

  Parser(absl::string_view text, Input input)
      : text_(text),
        input_(input),
        masked_(MaskSurrogates(text)),
        events_(masked_ ? (*masked_)[0] : text) {
    if (masked_) second_reading_.emplace((*masked_)[1]);
  }

  absl::StatusOr<std::vector<YamlNode::Pointer>> ParseStream() {
    std::vector<YamlNode::Pointer> roots;
    while (event_.type != YAML_STREAM_END_EVENT) {
      const bool begins_document = event_.type == YAML_DOCUMENT_START_EVENT;
      if (absl::Status status = Advance(); !status.ok()) return status;
      if (!begins_document) continue;
      absl::StatusOr<YamlNode::Pointer> node = ParseNode(1);
      if (!node.ok()) return node.status();
      if ((*node)->kind == YamlNode::Kind::kNull) continue;
      roots.push_back(*std::move(node));
    }
    return roots;
  }

 private:
  // What a node amounts to with its aliases expanded.
  struct Anchor {
    YamlNode::Pointer node;
    size_t bytes;
    size_t nodes;
    size_t height;
  };

  Position PositionOfByte(size_t offset) const {
    const absl::string_view before = text_.substr(0, offset);
    return {static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
            static_cast<uint32_t>(before.size() - before.rfind('\n'))};
  }

  absl::Status Advance() {
    if (events_.Advance() && (!second_reading_ || second_reading_->Advance())) {
      return absl::OkStatus();
    }
    const char* problem = parser_.problem != nullptr ? parser_.problem : "out of memory";
    if (parser_.error == YAML_READER_ERROR) {
      return InvalidAt(PositionOfByte(parser_.problem_offset), problem,
                       "; save the file as UTF-8 text");
    }
    std::string detail;
    if (parser_.context != nullptr) {
      detail = absl::StrCat(" (", parser_.context, " at ",
                            ToPosition(parser_.context_mark).ToString(), ")");
    }
    if (parser_.buffer.pointer != nullptr && *parser_.buffer.pointer == '\t') {
      detail += "; indent with spaces, not tabs";
    } else if (const size_t offset = text_.find("\u00a0"); offset != absl::string_view::npos) {
      detail += "; there is a no-break space at " + PositionOfByte(offset).ToString();
    }
    return InvalidAt(ToPosition(parser_.problem_mark), problem, detail);
  }

  absl::Status Count(size_t bytes, size_t nodes, size_t depth) {
    bytes_ += bytes;
    nodes_ += nodes;
    deepest_ = std::max(deepest_, depth);
    const Position position = ToPosition(event_.start_mark);
    if (depth > kMaxDocumentDepth) {
      return InvalidAt(position, "nested more than ", kMaxDocumentDepth, " deep");
    }
    const size_t scale = input_ == Input::kStream ? kStreamScale : 1;
    if (bytes_ > kMaxDocumentBytes * scale) {
      return InvalidAt(position, "expands to more than ", kMaxDocumentBytes * scale >> 20, " MiB");
    }
    if (nodes_ > kMaxDocumentNodes * scale) {
      return InvalidAt(position, "expands to more than ", kMaxDocumentNodes * scale,
                       " keys and values");
    }
    return absl::OkStatus();
  }

  // From the node's first event, which is the current one, to its last.
  absl::StatusOr<YamlNode::Pointer> ParseNode(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return ParseAlias(depth);
    auto node = std::make_shared<YamlNode>();
    node->position = ToPosition(event_.start_mark);
    const auto [anchor_name, tag] = Properties();
    node->begin = static_cast<uint32_t>(event_.start_mark.index);
    node->tag = tag;
    node->style = Style();
    if (input_ == Input::kConfig && !tag.empty() &&
        std::ranges::count(kTags, absl::StripPrefix(tag, "tag:yaml.org,2002:")) == 0) {
      return InvalidAt(node->position, "the tag ", Quoted(tag), " is not supported");
    }
    const size_t bytes_before = bytes_;
    const size_t nodes_before = nodes_;
    const size_t deepest_before = std::exchange(deepest_, 0);
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    absl::Status status = Count(is_scalar ? event_.data.scalar.length : 0, 1, depth);
    if (!status.ok()) return status;
    if (is_scalar) {
      std::optional<std::string> text =
          second_reading_ ? UnmaskSurrogates(events_.scalar(), second_reading_->scalar())
                          : std::string(events_.scalar());
      if (!text) {
        return InvalidAt(node->position, "a \\u escape here is half of a surrogate pair");
      }
      node->text = *std::move(text);
      const bool is_null = node->style == YamlNode::Style::kPlain &&
                           std::ranges::count(kNullSpellings, node->text) > 0;
      node->kind = is_null ? YamlNode::Kind::kNull : YamlNode::Kind::kScalar;
    } else {
      node->kind = event_.type == YAML_MAPPING_START_EVENT ? YamlNode::Kind::kMapping
                                                           : YamlNode::Kind::kList;
      status = ParseItems(depth + 1, node->items);
      if (status.ok() && node->kind == YamlNode::Kind::kMapping) status = PairItems(*node);
      if (!status.ok()) return status;
    }
    // libyaml ends a block where the next thing begins, beyond any comments.
    if (is_scalar || node->style == YamlNode::Style::kFlow) end_ = event_.end_mark.index;
    node->end = static_cast<uint32_t>(end_);
    if (!anchor_name.empty()) {
      anchors_[anchor_name] = {node, bytes_ - bytes_before, nodes_ - nodes_before,
                               deepest_ - depth};
    }
    deepest_ = std::max(deepest_, deepest_before);
    return node;
  }

  YamlNode::Style Style() const {
    using enum YamlNode::Style;
    if (event_.type == YAML_SCALAR_EVENT) {
      return event_.data.scalar.plain_implicit == 1 ? kPlain : kOther;
    }
    if (event_.type == YAML_MAPPING_START_EVENT) {
      return event_.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE ? kFlow : kOther;
    }
    return event_.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE ? kFlow : kOther;
  }

  // The current node's anchor and tag; empty where it has none.
  std::pair<std::string, std::string> Properties() const {
    const auto of = [](const auto& data) {
      return std::pair<std::string, std::string>(data.anchor != nullptr ? AsText(data.anchor) : "",
                                                 data.tag != nullptr ? AsText(data.tag) : "");
    };
    if (event_.type == YAML_SCALAR_EVENT) return of(event_.data.scalar);
    if (event_.type == YAML_MAPPING_START_EVENT) return of(event_.data.mapping_start);
    return of(event_.data.sequence_start);
  }

  absl::StatusOr<YamlNode::Pointer> ParseAlias(size_t depth) {
    const char* name = AsText(event_.data.alias.anchor);
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      return InvalidAt(ToPosition(event_.start_mark), "no anchor called ", Quoted(name),
                       " ends before this alias");
    }
    const Anchor& anchor = found->second;
    absl::Status status = Count(anchor.bytes, anchor.nodes, depth + anchor.height);
    if (!status.ok()) return status;
    auto node = std::make_shared<YamlNode>(*anchor.node);
    end_ = event_.end_mark.index;
    node->begin = static_cast<uint32_t>(event_.start_mark.index);
    node->end = static_cast<uint32_t>(end_);
    return node;
  }

  absl::Status ParseItems(size_t depth, std::vector<YamlNode::Pointer>& items) {
    while (true) {
      absl::Status status = Advance();
      if (!status.ok() || event_.type == YAML_SEQUENCE_END_EVENT ||
          event_.type == YAML_MAPPING_END_EVENT) {
        return status;
      }
      absl::StatusOr<YamlNode::Pointer> item = ParseNode(depth);
      if (!item.ok()) return item.status();
      items.push_back(*std::move(item));
    }
  }

  // Turns a mapping's items, which are keys and values by turns, into its entries.
  static absl::Status PairItems(YamlNode& mapping) {
    const std::vector<YamlNode::Pointer> items = std::exchange(mapping.items, {});
    std::vector<YamlNode::Pointer> sources;
    std::set<absl::string_view> keys;
    for (size_t i = 0; i < items.size(); i += 2) {
      const YamlNode& key = *items[i];
      const YamlNode::Pointer& value = items[i + 1];
      if (key.kind == YamlNode::Kind::kList || key.kind == YamlNode::Kind::kMapping) {
        return InvalidAt(key.position, "a key must be a word; is this an unfilled template?");
      }
      if (key.text != "<<") {
        keys.insert(key.text);
        mapping.entries.push_back({items[i], value});
      } else if (value->kind == YamlNode::Kind::kList) {
        sources.insert(sources.end(), value->items.begin(), value->items.end());
      } else {
        sources.push_back(value);
      }
    }
    for (const YamlNode::Pointer& source : sources) {
      if (absl::Status status = MergeEntries(*source, keys, mapping); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

  const absl::string_view text_;
  const Input input_;
  const std::optional<std::array<std::string, 2>> masked_;  // See surrogates.h.
  Events events_;
  std::optional<Events> second_reading_;
  const yaml_parser_t& parser_ = events_.parser;
  const yaml_event_t& event_ = events_.event;
  std::map<std::string, Anchor> anchors_;
  size_t bytes_ = 0;
  size_t nodes_ = 0;
  size_t deepest_ = 0;  // Within the node being parsed.
  size_t end_ = 0;      // Of the last node.
};

}  // namespace

std::string Position::ToString() const { return absl::StrCat(line, ":", column); }

absl::StatusOr<YamlNode::Pointer> ParseDocument(absl::string_view text) {
  const auto roots = Parser(text, Parser::Input::kConfig).ParseStream();
  if (!roots.ok()) return roots.status();
  if (roots->size() > 1) {
    return InvalidAt((*roots)[1]->position, "a second document; the file must hold one");
  }
  if (roots->empty()) {
    return InvalidAt({}, "the file is empty; a config is at least \"version: 1\"");
  }
  return roots->front();
}

absl::StatusOr<std::vector<YamlNode::Pointer>> ParseDocuments(absl::string_view text) {
  return Parser(text, Parser::Input::kStream).ParseStream();
}

}  // namespace outrider
