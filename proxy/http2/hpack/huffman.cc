#include "proxy/http2/hpack/huffman.h"

#include <array>
#include <cstdint>
#include <cstring>

namespace outrider::hpack {
namespace {

constexpr size_t kEos = 256;
constexpr int kMinLength = 5;
constexpr int kMaxLength = 30;

// Each symbol's length in bits. The code is canonical, so all else follows from these.
// clang-format off
constexpr std::array<uint8_t, kEos + 1> kLengths = {
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
    30,
};
// clang-format on

struct Code {
  std::array<uint32_t, kEos + 1> by_symbol;
  std::array<uint16_t, kEos + 1> symbols;  // In the order of their codes.
  // For each length, the end of its codes, and the end of their places in `symbols`.
  std::array<uint32_t, kMaxLength + 1> code_end;
  std::array<uint16_t, kMaxLength + 1> place_end;
};

constexpr Code kCode = [] {
  Code code = {};
  uint32_t next = 0;
  uint16_t place = 0;
  for (int length = kMinLength; length <= kMaxLength; ++length, next *= 2) {
    for (size_t symbol = 0; symbol <= kEos; ++symbol) {
      if (kLengths[symbol] != length) continue;
      code.by_symbol[symbol] = next++;
      code.symbols[place++] = symbol;
    }
    code.code_end[length] = next;
    code.place_end[length] = place;
  }
  return code;
}();
static_assert(kCode.by_symbol[kEos] == (1 << kMaxLength) - 1);

// The symbol whose code is at the top of `bits`, given that it is no shorter than `length`.
constexpr size_t SymbolAt(uint64_t bits, int length) {
  while (bits >> (64 - length) >= kCode.code_end[length]) ++length;
  return kCode
      .symbols[kCode.place_end[length] - (kCode.code_end[length] - (bits >> (64 - length)))];
}

// What the next `kStepBits` bits decode to: two symbols, one, or none if the first is longer.
struct Step {
  std::array<char, 2> text;
  uint8_t count;
  uint8_t length;
};

constexpr int kStepBits = 12;
constexpr uint8_t kNoFit = 0xff;

constexpr auto kSteps = [] {
  std::array<Step, 1 << kStepBits> steps = {};
  for (uint64_t index = 0; index < steps.size(); ++index) {
    Step& step = steps[index];
    while (step.count < step.text.size()) {
      const size_t symbol = SymbolAt(index << (64 - kStepBits) << step.length, kMinLength);
      if (step.length + kLengths[symbol] > kStepBits) break;
      step.text[step.count++] = static_cast<char>(symbol);
      step.length += kLengths[symbol];
    }
    if (step.count == 0) step.length = kNoFit;
  }
  return steps;
}();

uint32_t LoadBigEndian(const uint8_t* in) {
  return uint32_t{in[0]} << 24 | uint32_t{in[1]} << 16 | uint32_t{in[2]} << 8 | in[3];
}

}  // namespace

size_t HuffmanSize(std::string_view text) {
  size_t bits = 0;
  for (const uint8_t byte : text) bits += kLengths[byte];
  return (bits + 7) / 8;
}

char* HuffmanEncode(std::string_view text, char* out) {
  uint64_t bits = 0;
  int count = 0;
  for (const uint8_t byte : text) {
    bits = bits << kLengths[byte] | kCode.by_symbol[byte];
    for (count += kLengths[byte]; count >= 8; count -= 8) {
      *out++ = static_cast<char>(bits >> (count - 8));
    }
  }
  if (count > 0) *out++ = static_cast<char>(bits << (8 - count) | 0xff >> count);
  return out;
}

char* HuffmanDecode(std::string_view encoded, char* out) {
  const auto* in = reinterpret_cast<const uint8_t*>(encoded.data());
  const uint8_t* const end = in + encoded.size();
  uint64_t bits = 0;  // `count` of them at the top, then zeros.
  int count = 0;
  while (true) {
    if (count <= 32 && end - in >= 4) {
      bits |= uint64_t{LoadBigEndian(in)} << (32 - count);
      count += 32;
      in += 4;
    }
    for (; count <= 32 && in != end; count += 8) bits |= uint64_t{*in++} << (56 - count);

    // Now there are bits enough for any one code, unless the input has ended.
    const int before = count;
    for (Step step; (step = kSteps[bits >> (64 - kStepBits)]).length <= count;) {
      std::memcpy(out, step.text.data(), step.text.size());
      out += step.count;
      bits <<= step.length;
      count -= step.length;
    }
    if (count != before && in != end) continue;

    // What is next is a long code, the last code, or padding: under a byte of EOS's start.
    if (count < 8 && (bits | UINT64_MAX >> count) == UINT64_MAX) return out;
    const size_t symbol = SymbolAt(bits, kMinLength);
    if (symbol == kEos || kLengths[symbol] > count) return nullptr;
    *out++ = static_cast<char>(symbol);
    bits <<= kLengths[symbol];
    count -= kLengths[symbol];
  }
}

}  // namespace outrider::hpack
