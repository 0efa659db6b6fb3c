#include "control/yaml/reader.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "control/yaml/scalars.h"
#include "control/yaml/surrogates.h"

namespace outrider::yaml {
namespace {

constexpr auto kCoreTags =
    std::to_array<absl::string_view>({"str", "int", "float", "bool", "seq", "map"});
constexpr size_t kMaxShownName = 80;

template <typename... Parts>
absl::Status InvalidAt(Position position, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(position.ToString(), ": ", parts...));
}

bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

// The name of a tag or an anchor for an error message: quoted, escaped, and cut short if long.
std::string QuotedName(absl::string_view name) {
  size_t end = std::min(name.size(), kMaxShownName);
  while (end > 0 && end < name.size() && ContinuesCharacter(name[end])) --end;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(name.substr(0, end)),
                      end < name.size() ? "\"..." : "\"");
}

absl::string_view ViewOf(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

Position ToPosition(const yaml_mark_t& mark) {
  return {static_cast<uint32_t>(mark.line + 1), static_cast<uint32_t>(mark.column + 1)};
}

// A libyaml parser and its current event. The text must outlive it.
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
    return {reinterpret_cast<const char*>(event.data.scalar.value), event.data.scalar.length};
  }

  // The anchor and the tag of the node that the event begins. Each is empty if it has none.
  std::pair<absl::string_view, absl::string_view> Properties() const {
    const auto of = [](const auto& data) {
      return std::pair(ViewOf(data.anchor), ViewOf(data.tag));
    };
    if (event.type == YAML_SCALAR_EVENT) return of(event.data.scalar);
    if (event.type == YAML_MAPPING_START_EVENT) return of(event.data.mapping_start);
    return of(event.data.sequence_start);
  }

  yaml_parser_t parser = {};
  yaml_event_t event = {};
};

// Fills a tape. It pulls events from libyaml one by one, so it stops as soon as a limit is passed.
class Reader {
 public:
  Reader(absl::string_view text, const ReadOptions& options, Tape& tape)
      : text_(text),
        options_(options),
        tape_(tape),
        masked_(decodes() ? MaskSurrogates(text) : std::nullopt),
        events_(masked_ ? (*masked_)[0] : text) {
    if (masked_) second_reading_.emplace((*masked_)[1]);
  }

  absl::Status ReadStream() {
    std::vector<uint32_t> roots;
    while (event_.type != YAML_STREAM_END_EVENT) {
      const bool begins_document = event_.type == YAML_DOCUMENT_START_EVENT;
      if (absl::Status status = Advance(); !status.ok()) return status;
      if (!begins_document) continue;
      if (absl::Status status = ReadNode(1); !status.ok()) return status;
      if (tape_.cells.back().kind != Kind::kNull) roots.push_back(Last());
    }
    SetChildren(roots, tape_.documents);
    return absl::OkStatus();
  }

 private:
  using Cell = Tape::Cell;

  // An anchored node, and what each alias of it adds to the totals that are limited.
  struct Anchor {
    Cell cell;
    Position position;
    size_t bytes;
    size_t nodes;
    size_t height;
  };

  bool decodes() const { return options_.purpose == Purpose::kDecode; }
  uint32_t Last() const { return static_cast<uint32_t>(tape_.cells.size() - 1); }
  Position Here() const { return ToPosition(event_.start_mark); }

  // Turns libyaml's count of characters into a count of bytes. Marks come nearly in order, so it
  // walks from the last one.
  uint32_t OffsetOf(const yaml_mark_t& mark) {
    if (decodes()) return 0;  // Only editing needs offsets.
    const auto is_within = [this] {
      return byte_ < text_.size() && ContinuesCharacter(text_[byte_]);
    };
    for (; character_ < mark.index && byte_ < text_.size(); ++character_) {
      for (++byte_; is_within();) ++byte_;
    }
    for (; character_ > mark.index && byte_ > 0; --character_) {
      for (--byte_; byte_ > 0 && is_within();) --byte_;
    }
    return static_cast<uint32_t>(byte_);
  }

  // Scans the text, so it is only for errors.
  Position PositionOfByte(size_t offset) const {
    const absl::string_view before = absl::StripPrefix(text_.substr(0, offset), "\ufeff");
    const absl::string_view line = before.substr(before.rfind('\n') + 1);
    return {
        static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
        static_cast<uint32_t>(line.size() - std::ranges::count_if(line, ContinuesCharacter) + 1)};
  }

  Position PositionOfCell(uint32_t index) const {
    return decodes() ? tape_.positions[index] : PositionOfByte(tape_.cells[index].begin);
  }

  absl::Status Advance() {
    if (events_.Advance() && (!second_reading_ || second_reading_->Advance())) {
      return absl::OkStatus();
    }
    const yaml_parser_t& parser = events_.parser;
    const char* problem = parser.problem != nullptr ? parser.problem : "out of memory";
    if (parser.error == YAML_READER_ERROR) {
      return InvalidAt(PositionOfByte(parser.problem_offset), problem,
                       "; save the file as UTF-8 text");
    }
    std::string detail;
    if (parser.context != nullptr) {
      detail = absl::StrCat(" (", parser.context, " at ",
                            ToPosition(parser.context_mark).ToString(), ")");
    }
    if (parser.buffer.pointer != nullptr && *parser.buffer.pointer == '\t') {
      detail += "; indent with spaces, not tabs";
    } else if (const size_t offset = text_.find("\u00a0"); offset != absl::string_view::npos) {
      detail += "; there is a no-break space at " + PositionOfByte(offset).ToString();
    }
    return InvalidAt(ToPosition(parser.problem_mark), problem, detail);
  }

  // Adds to the totals, and fails if one passes its limit.
  absl::Status Count(size_t bytes, size_t nodes, size_t depth) {
    bytes_ += bytes;
    nodes_ += nodes;
    deepest_ = std::max(deepest_, depth);
    if (depth > kMaxDepth) return InvalidAt(Here(), "nested more than ", kMaxDepth, " deep");
    if (bytes_ > options_.max_bytes) {
      return InvalidAt(Here(), "expands to more than ", options_.max_bytes >> 20, " MiB");
    }
    if (nodes_ > options_.max_nodes) {
      return InvalidAt(Here(), "expands to more than ", options_.max_nodes, " keys and values");
    }
    return absl::OkStatus();
  }

  void Append(const Cell& cell, Position position) {
    tape_.cells.push_back(cell);
    if (decodes()) tape_.positions.push_back(position);
  }

  // Reads the node that the current event begins. Its cell ends up last on the tape.
  absl::Status ReadNode(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) return ReadAlias(depth);
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    const Position position = Here();
    const auto [anchor_view, tag] = events_.Properties();
    const std::string anchor(anchor_view);  // The view ends with the event.
    if (!options_.any_tag && !tag.empty() &&
        std::ranges::count(kCoreTags, absl::StripPrefix(tag, "tag:yaml.org,2002:")) == 0) {
      return InvalidAt(position, "the tag ", QuotedName(tag), " is not supported");
    }
    const size_t bytes_before = bytes_;
    const size_t nodes_before = nodes_;
    const size_t deepest_before = std::exchange(deepest_, 0);
    Cell cell = {.begin = OffsetOf(event_.start_mark)};
    absl::Status status =
        is_scalar ? ReadScalar(depth, decodes() ? "" : tag, cell) : ReadCollection(depth, cell);
    if (!status.ok()) return status;
    // libyaml ends a block where the next thing begins, beyond any comments. We end it with its
    // last child.
    cell.end = is_scalar || cell.flow ? OffsetOf(event_.end_mark) : tape_.cells.back().end;
    if (!anchor.empty()) {
      anchors_[anchor] = {cell, position, bytes_ - bytes_before, nodes_ - nodes_before,
                          deepest_ - depth};
    }
    deepest_ = std::max(deepest_, deepest_before);
    Append(cell, position);
    return absl::OkStatus();
  }

  absl::Status ReadAlias(size_t depth) {
    const std::string name(ViewOf(event_.data.alias.anchor));
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) {
      return InvalidAt(Here(), "no anchor called ", QuotedName(name), " ends before this alias");
    }
    const Anchor& anchor = found->second;
    Cell cell = anchor.cell;
    cell.begin = OffsetOf(event_.start_mark);
    cell.end = OffsetOf(event_.end_mark);
    Append(cell, anchor.position);
    return Count(anchor.bytes, anchor.nodes, depth + anchor.height);
  }

  absl::Status ReadScalar(size_t depth, absl::string_view tag, Cell& cell) {
    absl::string_view text = events_.scalar();
    if (absl::Status status = Count(text.size() + tag.size(), 1, depth); !status.ok())
      return status;
    std::optional<std::string> unmasked;
    if (second_reading_) {
      unmasked = UnmaskSurrogates(text, second_reading_->scalar());
      if (!unmasked) return InvalidAt(Here(), "a \\u escape here is half of a surrogate pair");
      text = *unmasked;
    }
    cell.plain = event_.data.scalar.plain_implicit == 1;
    const bool is_null = (cell.plain || tag == YAML_NULL_TAG) && SpellsNull(text);
    cell.kind = is_null ? Kind::kNull : Kind::kScalar;
    cell.first = static_cast<uint32_t>(tape_.texts.size());
    cell.size = static_cast<uint32_t>(text.size());
    cell.tag_size = static_cast<uint32_t>(tag.size());
    absl::StrAppend(&tape_.texts, text, tag);
    return absl::OkStatus();
  }

  absl::Status ReadCollection(size_t depth, Cell& cell) {
    const bool is_mapping = event_.type == YAML_MAPPING_START_EVENT;
    cell.kind = is_mapping ? Kind::kMapping : Kind::kList;
    cell.flow = is_mapping ? event_.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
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
    if (status.ok()) SetChildren(children, cell);
    return status;
  }

  bool IsMergeKey(const Cell& key) const {
    return tape_.TextOf(key) == "<<" && (decodes() || key.plain || key.tag_size > 0);
  }

  // Checks a mapping's keys, and replaces each `<<` with those entries of its value that the
  // mapping lacks (yaml.org/type/merge.html).
  absl::Status ResolveKeys(std::vector<uint32_t>& children) const {
    std::vector<uint32_t> entries;
    std::vector<uint32_t> sources;
    for (size_t i = 0; i < children.size(); i += 2) {
      const Cell& key = tape_.cells[children[i]];
      const Cell& value = tape_.cells[children[i + 1]];
      if (key.has_children()) {
        return InvalidAt(PositionOfCell(children[i]),
                         "a key must be a word; is this an unfilled template?");
      }
      if (!IsMergeKey(key)) {
        entries.insert(entries.end(), {children[i], children[i + 1]});
      } else if (value.kind == Kind::kList) {
        for (size_t j = 0; j < value.size; ++j) sources.push_back(tape_.IndexOf(value, j));
      } else {
        sources.push_back(children[i + 1]);
      }
    }
    children = std::move(entries);
    std::set<absl::string_view> keys;
    size_t known = 0;  // The keys of this many children are in `keys`.
    for (const uint32_t index : sources) {
      const Cell& source = tape_.cells[index];
      if (source.kind != Kind::kMapping) {
        return InvalidAt(PositionOfCell(index), "\"<<\" takes a mapping, or a list of them");
      }
      for (; known < children.size(); known += 2) {
        keys.insert(tape_.TextOf(tape_.cells[children[known]]));
      }
      for (size_t i = 0; i < source.size; i += 2) {
        if (keys.contains(tape_.TextOf(tape_.ChildOf(source, i)))) continue;
        children.insert(children.end(), {tape_.IndexOf(source, i), tape_.IndexOf(source, i + 1)});
      }
    }
    return absl::OkStatus();
  }

  void SetChildren(const std::vector<uint32_t>& children, Cell& parent) {
    parent.first = static_cast<uint32_t>(tape_.children.size());
    parent.size = static_cast<uint32_t>(children.size());
    tape_.children.insert(tape_.children.end(), children.begin(), children.end());
  }

  const absl::string_view text_;
  const ReadOptions options_;
  Tape& tape_;
  const std::optional<std::array<std::string, 2>> masked_;  // See surrogates.h.
  Events events_;
  std::optional<Events> second_reading_;
  const yaml_event_t& event_ = events_.event;
  std::map<std::string, Anchor> anchors_;
  size_t bytes_ = 0;
  size_t nodes_ = 0;
  size_t deepest_ = 0;    // Within the node being read.
  size_t character_ = 0;  // The last mark that OffsetOf was given, in characters and in bytes.
  size_t byte_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Tape>> ReadTape(absl::string_view text,
                                                     const ReadOptions& options) {
  const auto tape = std::make_shared<Tape>();
  if (absl::Status status = Reader(text, options, *tape).ReadStream(); !status.ok()) return status;
  return std::shared_ptr<const Tape>(tape);
}

}  // namespace outrider::yaml
