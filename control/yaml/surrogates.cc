#include "control/yaml/surrogates.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace outrider::yaml {
namespace {

// The masks turn \uD83D into \uE83D and \uF83D. In UTF-8 these differ in the first of three bytes.
constexpr size_t kMaskedSize = 3;
constexpr uint32_t kLowSurrogate = 0x400;

// A masked surrogate's distance from U+D800.
uint32_t SurrogateAt(absl::string_view text) { return (text[1] & 0x1f) << 6 | (text[2] & 0x3f); }

}  // namespace

std::optional<std::array<std::string, 2>> MaskSurrogates(absl::string_view text) {
  const bool big_endian = absl::StartsWith(text, "\xfe\xff");
  const size_t width = big_endian || absl::StartsWith(text, "\xff\xfe") ? 2 : 1;
  const auto offset = [&](size_t unit) { return unit * width + (big_endian ? 1 : 0); };
  const auto ascii = [&](size_t unit) {
    return width == 1 || text[offset(unit) ^ 1] == 0 ? text[offset(unit)] : '\0';
  };
  std::optional<std::array<std::string, 2>> masked;
  for (size_t unit = 0; unit + 3 < text.size() / width; ++unit) {
    if (ascii(unit) != '\\' || ascii(unit + 1) != 'u' ||
        absl::ascii_tolower(ascii(unit + 2)) != 'd' || !absl::ascii_isxdigit(ascii(unit + 3)) ||
        ascii(unit + 3) < '8') {
      continue;
    }
    if (!masked) masked = {std::string(text), std::string(text)};
    (*masked)[0][offset(unit + 2)] += 'e' - 'd';
    (*masked)[1][offset(unit + 2)] += 'f' - 'd';
  }
  return masked;
}

std::optional<std::string> UnmaskSurrogates(absl::string_view first, absl::string_view second) {
  std::string text;
  for (size_t at = 0; at < first.size();) {
    if (first[at] == second[at]) {
      text += first[at++];
    } else if (absl::ascii_isascii(first[at])) {
      text += static_cast<char>(first[at++] - ('e' - 'd'));
    } else {
      const size_t next = at + kMaskedSize;
      if (next == first.size() || first[next] == second[next]) return std::nullopt;
      const uint32_t high = SurrogateAt(first.substr(at));
      const uint32_t low = SurrogateAt(first.substr(next));
      if (high >= kLowSurrogate || low < kLowSurrogate) return std::nullopt;
      const uint32_t code = 0x10000 + (high << 10) + (low - kLowSurrogate);
      text += static_cast<char>(0xf0 | code >> 18);
      for (const int shift : {12, 6, 0}) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
      at = next + kMaskedSize;
    }
  }
  return text;
}

}  // namespace outrider::yaml
