#pragma once

#include <cstdint>
#include <string_view>

namespace outrider::hpack {

struct Field {
  std::string_view name;
  std::string_view value;

  bool operator==(const Field& other) const {
    return name.size() == other.name.size() && value == other.value && name == other.name;
  }
};

// How an instruction starts: fixed high bits, then an integer in the rest of the byte (RFC 7541
// §5.1).
struct Prefix {
  bool Starts(uint8_t byte) const { return (byte & ~mask) == pattern; }

  uint8_t pattern;
  uint8_t mask;
};

inline constexpr Prefix kIndexed = {0x80, 0x7f};              // §6.1
inline constexpr Prefix kLiteralWithIndexing = {0x40, 0x3f};  // §6.2.1
inline constexpr Prefix kLiteral = {0x00, 0x0f};              // §6.2.2
inline constexpr Prefix kLiteralNeverIndexed = {0x10, 0x0f};  // §6.2.3
inline constexpr Prefix kSizeUpdate = {0x20, 0x1f};           // §6.3
inline constexpr Prefix kPlainString = {0x00, 0x7f};          // §5.2
inline constexpr Prefix kHuffmanString = {0x80, 0x7f};        // §5.2

}  // namespace outrider::hpack
