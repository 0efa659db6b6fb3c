#include "proxy/http1/chunk_framing.h"

#include "proxy/http/field.h"

namespace outrider::http1 {
namespace {

constexpr uint32_t kMaxLineSize = 4096;
constexpr int kMaxSizeBits = 63;

int HexValue(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  c = ToLower(c);
  return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

}  // namespace

ChunkFraming::Result ChunkFraming::Feed(std::string_view& bytes) {
  while (!bytes.empty()) {
    state_ = ++line_size_ > kMaxLineSize ? State::kMalformed : Next(bytes.front());
    bytes.remove_prefix(1);
    if (state_ == State::kMalformed) return Result::kMalformed;
    if (state_ == State::kDataReturn) {
      line_size_ = 0;
      return Result::kChunk;
    }
  }
  return Result::kNeedsInput;
}

ChunkFraming::State ChunkFraming::Next(char c) {
  switch (state_) {
    case State::kFirstDigit:
      if (HexValue(c) < 0) break;
      size_ = HexValue(c);
      return State::kDigits;
    case State::kDigits:
      if (HexValue(c) >= 0) {
        if (size_ >> (kMaxSizeBits - 4) != 0) break;
        size_ = size_ * 16 + HexValue(c);
        return State::kDigits;
      }
      [[fallthrough]];
    case State::kBlanks:
      if (IsBlank(c)) return State::kBlanks;
      if (c == ';') return State::kExtension;
      if (c == '\r') return State::kSizeLineFeed;
      break;
    case State::kExtension:
      if (c == '\r') return State::kSizeLineFeed;
      if (c == '\t' || (static_cast<unsigned char>(c) >= ' ' && c != 0x7f))
        return State::kExtension;
      break;
    case State::kSizeLineFeed:
      if (c == '\n') return State::kDataReturn;
      break;
    case State::kDataReturn:
      if (c == '\r') return State::kDataLineFeed;
      break;
    case State::kDataLineFeed:
      if (c == '\n') return State::kFirstDigit;
      break;
    case State::kMalformed:
      break;
  }
  return State::kMalformed;
}

}  // namespace outrider::http1
