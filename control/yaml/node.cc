#include "control/yaml/node.h"

#include <yaml.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "control/yaml/scalars.h"

namespace outrider::yaml {
namespace {

bool IsTyped(const Tape& tape, const Tape::Cell& cell) {
  return cell.plain && LooksTyped(tape.TextOf(cell));
}

Node NodeOf(const std::shared_ptr<const Tape>& tape, const Tape::Cell& cell) {
  Node node = {.kind = cell.kind, .flow = cell.flow, .begin = cell.begin, .end = cell.end};
  if (cell.has_children()) {
    node.children = {tape, cell};
  } else if (cell.kind == Kind::kScalar) {
    node.typed = IsTyped(*tape, cell);
    node.text = std::string(tape->TextOf(cell));
    if (cell.tag_size > 0) node.tag = std::make_shared<const std::string>(tape->TagOf(cell));
  }
  return node;
}

// Item number `i` of a list, or that entry of a mapping.
Node ChildAt(const std::shared_ptr<const Tape>& tape, const Tape::Cell& parent, size_t i) {
  const bool is_entry = parent.kind == Kind::kMapping;
  const bool has_positions = !tape->positions.empty();
  const uint32_t index = tape->IndexOf(parent, is_entry ? 2 * i + 1 : i);
  Node child = NodeOf(tape, tape->cells[index]);
  if (has_positions) child.position = tape->positions[index];
  if (is_entry) {
    const uint32_t key_index = tape->IndexOf(parent, 2 * i);
    const Tape::Cell& key = tape->cells[key_index];
    child.key = std::string(tape->TextOf(key));
    child.key_typed = IsTyped(*tape, key);
    child.key_begin = key.begin;
    if (has_positions) child.key_position = tape->positions[key_index];
  }
  return child;
}

// A quick test of equality that makes no Nodes. It is false where only order or quoting differs.
bool AreWrittenAlike(const Tape& tape, const Tape::Cell& cell, const Tape& other_tape,
                     const Tape::Cell& other) {
  if (&cell == &other) return true;
  if (cell.kind != other.kind || cell.size != other.size || cell.plain != other.plain) return false;
  if (!cell.has_children()) return tape.TextOf(cell) == other_tape.TextOf(other);
  for (size_t i = 0; i < cell.size; ++i) {
    if (!AreWrittenAlike(tape, tape.ChildOf(cell, i), other_tape, other_tape.ChildOf(other, i))) {
      return false;
    }
  }
  return true;
}

std::map<absl::string_view, const Node*> IndexOf(const std::vector<Node>& entries) {
  std::map<absl::string_view, const Node*> index;
  for (const Node& entry : entries) index[entry.key] = &entry;
  return index;
}

}  // namespace

Node::Children::Children(std::shared_ptr<const Tape> tape, const Tape::Cell& parent)
    : tape_(std::move(tape)), parent_(&parent) {}

size_t Node::Children::size() const {
  if (tape_ == nullptr) return opened_.size();
  return parent_->kind == Kind::kMapping ? parent_->size / 2 : parent_->size;
}

void Node::Children::Open() const {
  if (tape_ == nullptr) return;
  opened_.reserve(size());
  for (size_t i = 0; i < size(); ++i) opened_.push_back(ChildAt(tape_, *parent_, i));
  tape_.reset();
}

std::vector<Node>& Node::Children::all() {
  Open();
  return opened_;
}

const std::vector<Node>& Node::Children::all() const {
  Open();
  return opened_;
}

std::vector<Node> Node::Children::Copy() const {
  Children copy = *this;
  return std::move(copy.all());
}

void Node::Children::Visit(absl::FunctionRef<void(const Node&)> visit) const {
  for (size_t i = 0; i < size(); ++i) {
    tape_ != nullptr ? visit(ChildAt(tape_, *parent_, i)) : visit(opened_[i]);
  }
}

bool Node::Children::Equals(const Children& other, Kind kind) const {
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
      std::ranges::equal(opened_, other.opened_, {}, &Node::key, &Node::key)) {
    return opened_ == other.opened_;
  }
  return std::ranges::equal(IndexOf(opened_), IndexOf(other.opened_),
                            [](const auto& ours, const auto& theirs) {
                              return ours.first == theirs.first && *ours.second == *theirs.second;
                            });
}

absl::StatusOr<Node> Node::ParseStream(absl::string_view text, const ReadOptions& options) {
  const absl::StatusOr<std::shared_ptr<const Tape>> tape = ReadTape(text, options);
  if (!tape.ok()) return tape.status();
  return NodeOf(*tape, (*tape)->documents);
}

absl::StatusOr<Node> Node::Parse(absl::string_view text) {
  absl::StatusOr<Node> stream = ParseStream(text);
  if (!stream.ok()) return stream;
  return stream->children.empty() ? Node() : std::move(stream->children.all().front());
}

Node Node::Literal(absl::string_view text) { return Parse(text).value(); }

Node Node::String(absl::string_view text) {
  return {.kind = Kind::kScalar, .text = std::string(text)};
}

Node Node::Number(int64_t number) {
  return {.kind = Kind::kScalar, .typed = true, .text = std::to_string(number)};
}

int64_t Node::number(int64_t otherwise) const {
  if (typed || (tag != nullptr && (*tag == YAML_INT_TAG || *tag == YAML_FLOAT_TAG))) {
    const std::optional<int32_t> value = IntegerOf(text);
    return value ? *value : otherwise;
  }
  int32_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : otherwise;
}

bool Node::is_true() const { return BooleanOf(text) == true; }

bool Node::is_false() const { return BooleanOf(text) == false; }

Node Node::KeyNode() const {
  if (key_typed && SpellsNull(key)) return {.position = key_position};
  return {.kind = Kind::kScalar, .typed = key_typed, .position = key_position, .text = key};
}

std::map<absl::string_view, const Node*> Node::Index() const { return IndexOf(children.all()); }

const Node& Node::operator[](absl::string_view name) const {
  static const Node kAbsent;
  const Node* entry = const_cast<Node*>(this)->Find(name);
  return entry != nullptr ? *entry : kAbsent;
}

Node* Node::Find(absl::string_view name) {
  if (kind != Kind::kMapping) return nullptr;
  std::vector<Node>& entries = children.all();
  const auto last = std::find_if(entries.rbegin(), entries.rend(),
                                 [name](const Node& entry) { return entry.key == name; });
  return last == entries.rend() ? nullptr : &*last;
}

Node& Node::Ensure(absl::string_view name) {
  if (Node* entry = Find(name)) return *entry;
  kind = Kind::kMapping;
  return children.all().emplace_back(Node{.key = std::string(name)});
}

Node& Node::Set(absl::string_view name, Node value) {
  value.key = std::string(name);
  return Ensure(name) = std::move(value);
}

void Node::Erase(absl::string_view name) {
  std::erase_if(children.all(), [name](const Node& entry) { return entry.key == name; });
}

void Node::EraseIfEmpty(absl::string_view name) {
  const Node& entry = (*this)[name];
  if (!entry.is_null() && entry.kind != Kind::kScalar && entry.children.empty()) Erase(name);
}

std::span<Node> Node::Items(absl::string_view name) {
  Node* list = Find(name);
  return list != nullptr && list->kind == Kind::kList ? list->children.all() : std::span<Node>();
}

Node& Node::Append(Node item) {
  kind = Kind::kList;
  return children.all().emplace_back(std::move(item));
}

bool Node::operator==(const Node& other) const {
  if (kind != other.kind || children.size() != other.children.size()) return false;
  if (kind == Kind::kScalar) return text == other.text && typed == other.typed;
  return children.Equals(other.children, kind);
}

}  // namespace outrider::yaml
