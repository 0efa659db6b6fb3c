#include "control/yaml/tape.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "control/config/wording.h"

namespace outrider {
namespace {

constexpr auto kNullWords = std::to_array<absl::string_view>({"", "~", "null", "Null", "NULL"});

absl::string_view ViewOf(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

// Pulls events from libyaml one by one, so that it stops as soon as a limit is passed.
class TapeWriter {
 public:
  TapeWriter(absl::string_view text, YamlTape& tape) : text_(text), tape_(tape) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()),
                                 text.size());
  }
  TapeWriter(const TapeWriter&) = delete;
  TapeWriter& operator=(const TapeWriter&) = delete;
  ~TapeWriter() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  absl::Status ReadStream() {
    std::vector<uint32_t> roots;
    while (event_.type != YAML_STREAM_END_EVENT) {
      const bool begins_document = event_.type == YAML_DOCUMENT_START_EVENT;
      if (absl::Status status = Advance(); !status.ok()) return status;
      if (!begins_document) continue;
      if (absl::Status status = ReadNode(1); !status.ok()) return status;
      if (tape_.nodes.back().kind != Kind::kNull) roots.push_back(Last());
    }
    Adopt(roots, tape_.documents);
    return absl::OkStatus();
  }

 private:
  using Kind = YamlTape::Kind;
  using Node = YamlTape::Node;

  // What a node amounts to with its aliases expanded.
  struct Anchor {
    Node node;
    size_t bytes;
    size_t nodes;
    size_t height;
  };

  uint32_t Last() const { return static_cast<uint32_t>(tape_.nodes.size() - 1); }

  // libyaml counts characters. Its marks seldom go back, so each is found from the last.
  uint32_t OffsetOf(const yaml_mark_t& mark) {
    const auto is_within = [this] { return byte_ < text_.size() && (text_[byte_] & 0xc0) == 0x80; };
    for (; character_ < mark.index && byte_ < text_.size(); ++character_) {
      for (++byte_; is_within();) ++byte_;
    }
    for (; character_ > mark.index && byte_ > 0; --character_) {
      for (--byte_; byte_ > 0 && is_within();) --byte_;
    }
    return static_cast<uint32_t>(byte_);
  }

  std::string PlaceOf(size_t offset) const {
    const absl::string_view before = text_.substr(0, offset);
    const absl::string_view line = before.substr(before.rfind('\n') + 1);
    return absl::StrCat(
        std::ranges::count(before, '\n') + 1, ":",
        std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; }) + 1);
  }

  static std::string PlaceOf(const yaml_mark_t& mark) {
    return absl::StrCat(mark.line + 1, ":", mark.column + 1);
  }

  absl::Status Advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 1) return absl::OkStatus();
    const char* problem = parser_.problem != nullptr ? parser_.problem : "out of memory";
    if (parser_.error == YAML_READER_ERROR) {
      return Invalid(PlaceOf(parser_.problem_offset), ": ", problem,
                     "; save the file as UTF-8 text");
    }
    std::string detail;
    if (parser_.context != nullptr) {
      detail = absl::StrCat(" (", parser_.context, " at ", PlaceOf(parser_.context_mark), ")");
    }
    if (parser_.buffer.pointer != nullptr && *parser_.buffer.pointer == '\t') {
      detail += "; indent with spaces, not tabs";
    } else if (const size_t offset = text_.find("\u00a0"); offset != absl::string_view::npos) {
      detail += "; there is a no-break space at " + PlaceOf(offset);
    }
    return Invalid(PlaceOf(parser_.problem_mark), ": ", problem, detail);
  }

  absl::Status Count(size_t bytes, size_t nodes, size_t depth) {
    bytes_ += bytes;
    nodes_ += nodes;
    deepest_ = std::max(deepest_, depth);
    const auto fault = [this](const auto&... parts) {
      return Invalid(PlaceOf(event_.start_mark), ": ", parts...);
    };
    if (depth > kMaxManifestDepth) return fault("nested more than ", kMaxManifestDepth, " deep");
    if (bytes_ > kMaxManifestBytes) {
      return fault("expands to more than ", kMaxManifestBytes >> 20, " MiB");
    }
    if (nodes_ > kMaxManifestNodes) {
      return fault("expands to more than ", kMaxManifestNodes, " keys and values");
    }
    return absl::OkStatus();
  }

  // From the node's first event, which is the current one, to its last. It ends up last on the
  // tape.
  absl::Status ReadNode(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return ReadAlias(depth);
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    const std::string anchor(ViewOf(is_scalar ? event_.data.scalar.anchor
                                    : event_.type == YAML_MAPPING_START_EVENT
                                        ? event_.data.mapping_start.anchor
                                        : event_.data.sequence_start.anchor));
    const size_t bytes_before = bytes_;
    const size_t nodes_before = nodes_;
    const size_t deepest_before = std::exchange(deepest_, 0);
    Node node = {.begin = OffsetOf(event_.start_mark)};
    absl::Status status = is_scalar ? ReadScalar(depth, node) : ReadCollection(depth, node);
    if (!status.ok()) return status;
    // libyaml ends a block where the next thing begins, beyond any comments.
    node.end = is_scalar || node.flow ? OffsetOf(event_.end_mark) : tape_.nodes.back().end;
    if (!anchor.empty()) {
      anchors_[anchor] = {node, bytes_ - bytes_before, nodes_ - nodes_before, deepest_ - depth};
    }
    deepest_ = std::max(deepest_, deepest_before);
    tape_.nodes.push_back(node);
    return absl::OkStatus();
  }

  absl::Status ReadAlias(size_t depth) {
    const std::string name(ViewOf(event_.data.alias.anchor));
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      return Invalid(PlaceOf(event_.start_mark), ": no anchor called ", Quoted(name),
                     " ends before this alias");
    }
    const Anchor& anchor = found->second;
    Node& node = tape_.nodes.emplace_back(anchor.node);
    node.begin = OffsetOf(event_.start_mark);
    node.end = OffsetOf(event_.end_mark);
    return Count(anchor.bytes, anchor.nodes, depth + anchor.height);
  }

  absl::Status ReadScalar(size_t depth, Node& node) {
    const auto& scalar = event_.data.scalar;
    const absl::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const absl::string_view tag = ViewOf(scalar.tag);
    node.plain = scalar.plain_implicit == 1;
    const bool is_null =
        (node.plain || tag == YAML_NULL_TAG) && std::ranges::count(kNullWords, text) > 0;
    node.kind = is_null ? Kind::kNull : Kind::kScalar;
    node.first = static_cast<uint32_t>(tape_.texts.size());
    node.size = static_cast<uint32_t>(text.size());
    node.tag_size = static_cast<uint32_t>(tag.size());
    absl::StrAppend(&tape_.texts, text, tag);
    return Count(text.size() + tag.size(), 1, depth);
  }

  absl::Status ReadCollection(size_t depth, Node& node) {
    const bool is_mapping = event_.type == YAML_MAPPING_START_EVENT;
    node.kind = is_mapping ? Kind::kMapping : Kind::kList;
    node.flow = is_mapping ? event_.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                           : event_.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    std::vector<uint32_t> children;
    absl::Status status = Count(0, 1, depth);
    while (status.ok()) {
      status = Advance();
      if (!status.ok() || event_.type == YAML_SEQUENCE_END_EVENT ||
          event_.type == YAML_MAPPING_END_EVENT) {
        break;
      }
      status = ReadNode(depth + 1);
      children.push_back(Last());
    }
    if (status.ok() && is_mapping) status = ResolveKeys(children);
    if (status.ok()) Adopt(children, node);
    return status;
  }

  // Puts in the place of `<<` those entries that the mapping lacks (yaml.org/type/merge.html).
  absl::Status ResolveKeys(std::vector<uint32_t>& children) const {
    std::vector<uint32_t> entries;
    std::vector<Node> sources;
    for (size_t i = 0; i < children.size(); i += 2) {
      const Node& key = tape_.nodes[children[i]];
      const Node& value = tape_.nodes[children[i + 1]];
      if (key.kind == Kind::kList || key.kind == Kind::kMapping) {
        return Invalid(PlaceOf(key.begin), ": a key must be a word; is this an unfilled template?");
      }
      if (tape_.TextOf(key) != "<<" || (!key.plain && key.tag_size == 0)) {
        entries.insert(entries.end(), {children[i], children[i + 1]});
      } else if (value.kind == Kind::kList) {
        for (size_t j = 0; j < value.size; ++j) sources.push_back(tape_.ChildOf(value, j));
      } else {
        sources.push_back(value);
      }
    }
    children = std::move(entries);
    std::set<absl::string_view> keys;
    for (const Node& source : sources) {
      if (source.kind != Kind::kMapping) {
        return Invalid(PlaceOf(source.begin), ": \"<<\" takes a mapping, or a list of them");
      }
    }
    size_t known = 0;
    for (const Node& source : sources) {
      for (; known < children.size(); known += 2) {
        keys.insert(tape_.TextOf(tape_.nodes[children[known]]));
      }
      for (size_t i = 0; i < source.size; i += 2) {
        if (keys.contains(tape_.TextOf(tape_.ChildOf(source, i)))) continue;
        children.insert(children.end(),
                        {tape_.children[source.first + i], tape_.children[source.first + i + 1]});
      }
    }
    return absl::OkStatus();
  }

  void Adopt(const std::vector<uint32_t>& children, Node& parent) {
    parent.first = static_cast<uint32_t>(tape_.children.size());
    parent.size = static_cast<uint32_t>(children.size());
    tape_.children.insert(tape_.children.end(), children.begin(), children.end());
  }

  const absl::string_view text_;
  YamlTape& tape_;
  yaml_parser_t parser_ = {};
  yaml_event_t event_ = {};
  std::map<std::string, Anchor> anchors_;
  size_t bytes_ = 0;
  size_t nodes_ = 0;
  size_t deepest_ = 0;    // Within the node being read.
  size_t character_ = 0;  // The last mark, and its place in `text_`.
  size_t byte_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const YamlTape>> YamlTape::Read(absl::string_view text) {
  const auto tape = std::make_shared<YamlTape>();
  if (absl::Status status = TapeWriter(text, *tape).ReadStream(); !status.ok()) return status;
  return std::shared_ptr<const YamlTape>(tape);
}

absl::string_view YamlTape::TextOf(const Node& scalar) const {
  return absl::string_view(texts).substr(scalar.first, scalar.size);
}

absl::string_view YamlTape::TagOf(const Node& scalar) const {
  return absl::string_view(texts).substr(scalar.first + scalar.size, scalar.tag_size);
}

}  // namespace outrider
