#include "control/yaml/node.h"

#include <yaml.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "control/yaml/scalars.h"

namespace outrider {
namespace {

bool IsTyped(const YamlTape& tape, const YamlTape::Node& node) {
  return node.plain && LooksTyped(tape.TextOf(node));
}

bool HasChildren(const YamlTape::Node& node) {
  return node.kind == Yaml::Kind::kList || node.kind == Yaml::Kind::kMapping;
}

Yaml ValueOf(const std::shared_ptr<const YamlTape>& tape, const YamlTape::Node& node) {
  Yaml value = {.kind = node.kind, .flow = node.flow, .begin = node.begin, .end = node.end};
  if (HasChildren(node)) {
    value.children = {tape, node};
  } else if (node.kind == Yaml::Kind::kScalar) {
    value.typed = IsTyped(*tape, node);
    value.tag = std::string(tape->TagOf(node));
    value.text = std::string(tape->TextOf(node));
  }
  return value;
}

Yaml ChildAt(const std::shared_ptr<const YamlTape>& tape, const YamlTape::Node& parent, size_t i) {
  if (parent.kind == Yaml::Kind::kList) return ValueOf(tape, tape->ChildOf(parent, i));
  const YamlTape::Node& key = tape->ChildOf(parent, 2 * i);
  Yaml entry = ValueOf(tape, tape->ChildOf(parent, 2 * i + 1));
  entry.key = std::string(tape->TextOf(key));
  entry.key_typed = IsTyped(*tape, key);
  entry.key_begin = key.begin;
  return entry;
}

bool AreWrittenAlike(const YamlTape& tape, const YamlTape::Node& node, const YamlTape& other_tape,
                     const YamlTape::Node& other) {
  if (&node == &other) return true;
  if (node.kind != other.kind || node.size != other.size || node.plain != other.plain) return false;
  if (!HasChildren(node)) return tape.TextOf(node) == other_tape.TextOf(other);
  for (size_t i = 0; i < node.size; ++i) {
    if (!AreWrittenAlike(tape, tape.ChildOf(node, i), other_tape, other_tape.ChildOf(other, i))) {
      return false;
    }
  }
  return true;
}

std::map<absl::string_view, const Yaml*> IndexOf(const std::vector<Yaml>& entries) {
  std::map<absl::string_view, const Yaml*> index;
  for (const Yaml& entry : entries) index[entry.key] = &entry;
  return index;
}

const yaml_char_t* AsBytes(const std::string& text) {
  return reinterpret_cast<const yaml_char_t*>(text.c_str());
}

class Emitter {
 public:
  explicit Emitter(Notation notation) : json_(notation == Notation::kJson) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_output(&emitter_, Write, &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() { yaml_emitter_delete(&emitter_); }

  std::string Document(const Yaml& root) {
    Send(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    Send(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
    Node(root);
    Send(yaml_document_end_event_initialize, 1);
    return std::string(absl::StripSuffix(text_, "\n"));
  }

 private:
  static int Write(void* text, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  // Fails only for text that is not UTF-8, and ours has come through the parser or been checked.
  template <typename Initialize, typename... Arguments>
  void Send(Initialize initialize, Arguments... arguments) {
    yaml_event_t event;
    if (initialize(&event, arguments...) == 1) yaml_emitter_emit(&emitter_, &event);
  }

  // libyaml adds quotes where the syntax needs them.
  void Scalar(const std::string& text, bool typed, const std::string& tag) {
    const bool plain = typed || !(json_ || LooksTyped(text) || absl::StrContains(text, '\n'));
    Send(yaml_scalar_event_initialize, nullptr, tag.empty() ? nullptr : AsBytes(tag), AsBytes(text),
         static_cast<int>(text.size()), tag.empty(), tag.empty(),
         plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }

  void Node(const Yaml& node) {
    const bool flow = json_ || node.flow;
    if (node.is_null()) {
      Scalar("null", true, "");
    } else if (node.kind == Yaml::Kind::kScalar) {
      Scalar(node.text, node.typed, node.tag);
    } else if (node.kind == Yaml::Kind::kList) {
      Send(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      node.children.Visit([this](const Yaml& item) { Node(item); });
      Send(yaml_sequence_end_event_initialize);
    } else {
      Send(yaml_mapping_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
      node.children.Visit([this](const Yaml& entry) {
        Scalar(entry.key, entry.key_typed, "");
        Node(entry);
      });
      Send(yaml_mapping_end_event_initialize);
    }
  }

  const bool json_;
  yaml_emitter_t emitter_ = {};
  std::string text_;
};

}  // namespace

Yaml::Children::Children(std::shared_ptr<const YamlTape> tape, const YamlTape::Node& parent)
    : tape_(std::move(tape)), parent_(&parent) {}

size_t Yaml::Children::size() const {
  if (tape_ == nullptr) return opened_.size();
  return parent_->kind == Kind::kMapping ? parent_->size / 2 : parent_->size;
}

void Yaml::Children::Open() const {
  if (tape_ == nullptr) return;
  opened_.reserve(size());
  for (size_t i = 0; i < size(); ++i) opened_.push_back(ChildAt(tape_, *parent_, i));
  tape_.reset();
}

std::vector<Yaml>& Yaml::Children::all() {
  Open();
  return opened_;
}

const std::vector<Yaml>& Yaml::Children::all() const {
  Open();
  return opened_;
}

void Yaml::Children::Visit(absl::FunctionRef<void(const Yaml&)> visit) const {
  for (size_t i = 0; i < size(); ++i) {
    tape_ != nullptr ? visit(ChildAt(tape_, *parent_, i)) : visit(opened_[i]);
  }
}

bool Yaml::Children::Equals(const Children& other, Kind kind) const {
  if (tape_ != nullptr && other.tape_ != nullptr &&
      AreWrittenAlike(*tape_, *parent_, *other.tape_, *other.parent_)) {
    return true;
  }
  if (tape_ != nullptr) {
    const Children copy = *this;
    copy.Open();
    return copy.Equals(other, kind);
  }
  if (other.tape_ != nullptr) return other.Equals(*this, kind);
  if (kind == Kind::kList ||
      std::ranges::equal(opened_, other.opened_, {}, &Yaml::key, &Yaml::key)) {
    return opened_ == other.opened_;
  }
  return std::ranges::equal(IndexOf(opened_), IndexOf(other.opened_),
                            [](const auto& ours, const auto& theirs) {
                              return ours.first == theirs.first && *ours.second == *theirs.second;
                            });
}

absl::StatusOr<Yaml> Yaml::ParseStream(absl::string_view text) {
  const absl::StatusOr<std::shared_ptr<const YamlTape>> tape = YamlTape::Read(text);
  if (!tape.ok()) return tape.status();
  return ValueOf(*tape, (*tape)->documents);
}

absl::StatusOr<Yaml> Yaml::Parse(absl::string_view text) {
  absl::StatusOr<Yaml> stream = ParseStream(text);
  if (!stream.ok()) return stream;
  return stream->children.empty() ? Yaml() : std::move(stream->children.all().front());
}

Yaml Yaml::Literal(absl::string_view text) { return Parse(text).value(); }

Yaml Yaml::String(absl::string_view text) {
  return {.kind = Kind::kScalar, .text = std::string(text)};
}

Yaml Yaml::Number(int64_t number) {
  return {.kind = Kind::kScalar, .typed = true, .text = std::to_string(number)};
}

int64_t Yaml::number(int64_t otherwise) const {
  if (typed || tag == YAML_INT_TAG || tag == YAML_FLOAT_TAG) {
    const std::optional<int32_t> value = IntegerOf(text);
    return value ? *value : otherwise;
  }
  int32_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : otherwise;
}

bool Yaml::is_true() const { return BooleanOf(text) == true; }

bool Yaml::is_false() const { return BooleanOf(text) == false; }

std::map<absl::string_view, const Yaml*> Yaml::Index() const { return IndexOf(children.all()); }

const Yaml& Yaml::operator[](absl::string_view name) const {
  static const Yaml kAbsent;
  const Yaml* entry = const_cast<Yaml*>(this)->Find(name);
  return entry != nullptr ? *entry : kAbsent;
}

Yaml* Yaml::Find(absl::string_view name) {
  if (kind != Kind::kMapping) return nullptr;
  std::vector<Yaml>& entries = children.all();
  const auto last = std::find_if(entries.rbegin(), entries.rend(),
                                 [name](const Yaml& entry) { return entry.key == name; });
  return last == entries.rend() ? nullptr : &*last;
}

Yaml& Yaml::Ensure(absl::string_view name) {
  if (Yaml* entry = Find(name)) return *entry;
  kind = Kind::kMapping;
  return children.all().emplace_back(Yaml{.key = std::string(name)});
}

Yaml& Yaml::Set(absl::string_view name, Yaml value) {
  value.key = std::string(name);
  return Ensure(name) = std::move(value);
}

void Yaml::Erase(absl::string_view name) {
  std::erase_if(children.all(), [name](const Yaml& entry) { return entry.key == name; });
}

void Yaml::EraseIfEmpty(absl::string_view name) {
  const Yaml& entry = (*this)[name];
  if (!entry.is_null() && entry.kind != Kind::kScalar && entry.children.empty()) Erase(name);
}

std::span<Yaml> Yaml::Items(absl::string_view name) {
  Yaml* list = Find(name);
  return list != nullptr && list->kind == Kind::kList ? list->children.all() : std::span<Yaml>();
}

Yaml& Yaml::Append(Yaml item) {
  kind = Kind::kList;
  return children.all().emplace_back(std::move(item));
}

bool Yaml::operator==(const Yaml& other) const {
  if (kind != other.kind || children.size() != other.children.size()) return false;
  if (kind == Kind::kScalar) return text == other.text && typed == other.typed;
  return children.Equals(other.children, kind);
}

std::string Emit(const Yaml& value, Notation notation) { return Emitter(notation).Document(value); }

}  // namespace outrider
