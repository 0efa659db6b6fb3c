// YAML, and so JSON, as a tree of bounded size that remembers where each part was written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace outrider {

// Each holds for a document as written, and with its aliases expanded.
inline constexpr size_t kMaxDocumentBytes = 4 << 20;
inline constexpr size_t kMaxDocumentDepth = 64;
inline constexpr size_t kMaxDocumentNodes = 500'000;

struct Position {
  // "LINE:COLUMN".
  std::string ToString() const;

  uint32_t line = 1;
  uint32_t column = 1;
};

struct YamlNode {
  // Shared, because an alias has the same children as its anchor's node.
  using Pointer = std::shared_ptr<const YamlNode>;

  enum class Kind : uint8_t { kNull, kScalar, kList, kMapping };

  // kPlain is a scalar with no quotes or tag, and kFlow a list or mapping in brackets.
  enum class Style : uint8_t { kOther, kPlain, kFlow };

  struct Entry {
    Pointer key;  // Never a list or a mapping.
    Pointer value;
  };

  Kind kind = Kind::kNull;
  Style style = Style::kOther;
  Position position;
  uint32_t begin = 0;  // The characters that spell it, or its alias, after any byte order mark.
  uint32_t end = 0;
  std::string tag;
  std::string text;
  std::vector<Pointer> items;
  std::vector<Entry> entries;  // With those that `<<` brings in.
};

// The one document in `text`. An error's message begins with "LINE:COLUMN: ".
absl::StatusOr<YamlNode::Pointer> ParseDocument(absl::string_view text);

// A stream of other programs' documents may be this many times as large, and may have any tag.
inline constexpr size_t kStreamScale = 8;

// Those that are not empty. Errors are as above.
absl::StatusOr<std::vector<YamlNode::Pointer>> ParseDocuments(absl::string_view text);

}  // namespace outrider
