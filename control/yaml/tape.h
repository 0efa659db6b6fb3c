// A stream of manifests as it was read. A stream may be eight times as large as a config file, and
// `inject` looks at little of it, so a key or a value takes 28 bytes here until a Yaml opens it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace outrider {

// Each holds for the stream as written, and with its aliases expanded.
inline constexpr size_t kMaxManifestBytes = 32 << 20;
inline constexpr size_t kMaxManifestNodes = 4'000'000;
inline constexpr size_t kMaxManifestDepth = 64;

struct YamlTape {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMapping };

  // An alias is a copy of its anchor's node, with a place of its own.
  struct Node {
    Kind kind = Kind::kNull;
    bool plain = false;  // A scalar with no quotes or tag.
    bool flow = false;   // A list or a mapping in brackets.
    uint32_t begin = 0;  // The bytes that spell it.
    uint32_t end = 0;
    uint32_t first = 0;  // A scalar's place in `texts`, and any other's in `children`.
    uint32_t size = 0;
    uint32_t tag_size = 0;  // A scalar's tag follows its text.
  };

  // `text` has no UTF-8 byte order mark. An error's message begins with "LINE:COLUMN: ".
  static absl::StatusOr<std::shared_ptr<const YamlTape>> Read(absl::string_view text);

  absl::string_view TextOf(const Node& scalar) const;
  absl::string_view TagOf(const Node& scalar) const;

  // A mapping's children are its keys and values by turns, with those that `<<` brings in.
  const Node& ChildOf(const Node& parent, size_t i) const {
    return nodes[children[parent.first + i]];
  }

  std::deque<Node> nodes;
  std::deque<uint32_t> children;
  std::string texts;
  Node documents = {.kind = Kind::kList};  // Those that are not empty.
};

}  // namespace outrider
