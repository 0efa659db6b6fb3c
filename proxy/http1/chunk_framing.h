#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace outrider::http1 {

// Parses what lies between one chunk's data and the next one's (RFC 9112 §7.1). It allows no bare
// LF, since parsers that disagree about one disagree about where the body ends. Extensions are
// checked and dropped.
class ChunkFraming {
 public:
  enum class Result : uint8_t { kNeedsInput, kChunk, kMalformed };

  // Consumes from `bytes`. After kChunk, `size()` bytes of data follow; zero means the trailers do.
  Result Feed(std::string_view& bytes);

  uint64_t size() const { return size_; }

 private:
  enum class State : uint8_t {
    kFirstDigit,
    kDigits,
    kBlanks,
    kExtension,
    kSizeLineFeed,
    kDataReturn,
    kDataLineFeed,
    kMalformed,
  };

  State Next(char c);

  uint64_t size_ = 0;
  uint32_t line_size_ = 0;
  State state_ = State::kFirstDigit;
};

}  // namespace outrider::http1
