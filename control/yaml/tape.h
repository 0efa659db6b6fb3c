// The compact form in which the reader stores YAML. Most of a large stream of manifests is never
// looked at, so a key or a value takes only 28 bytes here until a Node (node.h) is made of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace outrider::yaml {

enum class Kind : uint8_t { kNull, kScalar, kList, kMapping };

// A place in a text, for an error message. Both count from 1, and a column is a character.
struct Position {
  // "LINE:COLUMN".
  std::string ToString() const { return absl::StrCat(line, ":", column); }

  uint32_t line = 1;
  uint32_t column = 1;
};

// It does not change once it has been read, so any number of Nodes may share it.
struct Tape {
  // One key or value. An alias is a copy of its anchor's cell, with its own `begin` and `end`.
  struct Cell {
    bool has_children() const { return kind == Kind::kList || kind == Kind::kMapping; }

    Kind kind = Kind::kNull;
    bool plain = false;  // A scalar with no quotes or tag.
    bool flow = false;   // A list or a mapping in brackets.
    uint32_t begin = 0;  // Its range of bytes in the input, if that was read for editing.
    uint32_t end = 0;
    uint32_t first = 0;  // Its range in `texts` if it is a scalar, and otherwise in `children`.
    uint32_t size = 0;
    uint32_t tag_size = 0;  // A scalar's tag follows its text.
  };

  absl::string_view TextOf(const Cell& scalar) const {
    return absl::string_view(texts).substr(scalar.first, scalar.size);
  }

  absl::string_view TagOf(const Cell& scalar) const {
    return absl::string_view(texts).substr(scalar.first + scalar.size, scalar.tag_size);
  }

  // The index in `cells` of the parent's child number `i`. A mapping's children are its keys and
  // values by turns, with those that `<<` brings in.
  uint32_t IndexOf(const Cell& parent, size_t i) const { return children[parent.first + i]; }
  const Cell& ChildOf(const Cell& parent, size_t i) const { return cells[IndexOf(parent, i)]; }

  std::deque<Cell> cells;
  std::deque<Position> positions;  // One for each cell, or none if the text was read for editing.
  std::deque<uint32_t> children;
  std::string texts;
  Cell documents = {.kind = Kind::kList};  // Lists the documents that are not empty.
};

}  // namespace outrider::yaml
