// Reads YAML, and so JSON, within stated limits. Callers use it through Node::ParseStream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/yaml/tape.h"

namespace outrider::yaml {

// Each limit holds for the text as written, and with its aliases expanded.
inline constexpr size_t kMaxStreamBytes = 32 << 20;
inline constexpr size_t kMaxStreamNodes = 4'000'000;
inline constexpr size_t kMaxDepth = 64;

enum class Purpose : uint8_t {
  // To change the text and hand it on to kubectl, so it is read as kubectl reads it: `!!null ""` is
  // null, "<<" in quotes is an ordinary key, and an escaped surrogate is an error. Scalars keep
  // their tags. The text must have been through Respell (spelling.h).
  kEdit,
  // To take settings from it. Nodes have their positions, tags are dropped, and an escaped pair of
  // surrogates is the character that it stands for in JSON.
  kDecode,
};

struct ReadOptions {
  Purpose purpose = Purpose::kEdit;
  size_t max_bytes = kMaxStreamBytes;  // Of all scalars together. A whole number of MiB.
  size_t max_nodes = kMaxStreamNodes;  // Keys and values.
  bool any_tag = true;                 // If false, only !!str, int, float, bool, seq and map.
};

// `text` is UTF-8, or UTF-16 with a byte order mark. The tape does not refer to it. An error's
// message begins with "LINE:COLUMN: ".
absl::StatusOr<std::shared_ptr<const Tape>> ReadTape(absl::string_view text,
                                                     const ReadOptions& options);

}  // namespace outrider::yaml
