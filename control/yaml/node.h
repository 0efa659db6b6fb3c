// The tree of YAML, and so of JSON, that configs, policies and manifests are all read into.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/yaml/reader.h"
#include "control/yaml/tape.h"

namespace outrider::yaml {

// A scalar, a list or a mapping. An entry of a mapping is its value's Node, with `key` set. Aliases
// and `<<` are already resolved, and editing a copy does not change the original.
//
// What is absent reads as null, and null becomes a mapping or a list when it is added to. Of two
// equal keys, look-ups find the last, as kubectl does. Even const methods may make child Nodes, so
// only one thread may use a Node at a time.
struct Node {
  // The items of a list, or the entries of a mapping. They stay on the tape until they are first
  // asked for, so a part that nobody looks into costs little to keep, copy and compare.
  class Children {
   public:
    Children() = default;
    Children(std::shared_ptr<const Tape> tape, const Tape::Cell& parent);

    size_t size() const;
    bool empty() const { return size() == 0; }

    // These make a Node of each child, and keep it.
    std::vector<Node>& all();
    const std::vector<Node>& all() const;
    auto begin() { return all().begin(); }
    auto end() { return all().end(); }
    auto begin() const { return all().begin(); }
    auto end() const { return all().end(); }

    // These keep nothing, which saves memory in a single pass over a large tree. The Node given to
    // `visit` lasts only for that call.
    std::vector<Node> Copy() const;
    void Visit(absl::FunctionRef<void(const Node&)> visit) const;

    // `kind` is that of both parents. Order counts only in a list.
    bool Equals(const Children& other, Kind kind) const;

   private:
    void Open() const;

    mutable std::shared_ptr<const Tape> tape_;  // Null once the children are in `opened_`.
    const Tape::Cell* parent_ = nullptr;
    mutable std::vector<Node> opened_;
  };

  // A list of the documents that are not empty. An error's message begins with "LINE:COLUMN: ".
  static absl::StatusOr<Node> ParseStream(absl::string_view text, const ReadOptions& options = {});
  // The first of those documents, or null.
  static absl::StatusOr<Node> Parse(absl::string_view text);
  // Parses text from our own source code, and aborts if that is not valid.
  static Node Literal(absl::string_view text);
  static Node String(absl::string_view text);
  static Node Number(int64_t number);

  bool is_null() const { return kind == Kind::kNull; }

  // These read a scalar as Kubernetes does (scalars.h). A number in quotes is decimal.
  int64_t number(int64_t otherwise = 0) const;
  bool is_true() const;
  bool is_false() const;

  // This entry's key as a scalar of its own, at the key's position.
  Node KeyNode() const;

  // The entry called `name`. If there is none, operator[] gives a null Node, Find gives nullptr,
  // and Ensure adds one. Adding or erasing an entry invalidates references to the others.
  const Node& operator[](absl::string_view name) const;
  Node* Find(absl::string_view name);
  Node& Ensure(absl::string_view name);
  Node& Set(absl::string_view name, Node value);
  void Erase(absl::string_view name);
  void EraseIfEmpty(absl::string_view name);  // If it is a list or a mapping with no children.

  // The entries by key, for many look-ups in one mapping.
  std::map<absl::string_view, const Node*> Index() const;

  // The items of the list called `name`, if there is one.
  std::span<Node> Items(absl::string_view name);
  Node& Append(Node item);

  // Compares meanings: neither style nor the order of keys counts.
  bool operator==(const Node& other) const;

  Kind kind = Kind::kNull;
  bool typed = false;  // A number, a boolean or the like, which quotes would make a string.
  bool flow = false;   // A list or a mapping in brackets.
  bool key_typed = false;
  // Offsets in bytes into the text. They are 0 unless the Node was read for Purpose::kEdit.
  uint32_t key_begin = 0;
  uint32_t begin = 0;
  uint32_t end = 0;
  // Set only for Purpose::kDecode. An alias has the position of its anchor.
  Position key_position;
  Position position;
  std::string key;
  std::string text;                        // Of a scalar.
  std::shared_ptr<const std::string> tag;  // Of a scalar. Nearly always null.
  Children children;
};

}  // namespace outrider::yaml
