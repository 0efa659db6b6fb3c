// The vocabulary of RFC 9113's framing layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace outrider::http2 {

inline constexpr std::string_view kClientPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

inline constexpr size_t kFrameHeaderSize = 9;
inline constexpr uint32_t kDefaultMaxFrameSize = 16384;
inline constexpr uint32_t kDefaultWindowSize = 65535;
inline constexpr uint32_t kMaxWindowSize = 0x7fffffff;
inline constexpr uint32_t kMaxStreamId = 0x7fffffff;

enum class Role : uint8_t { kServer, kClient };

enum class FrameType : uint8_t {
  kData = 0,
  kHeaders = 1,
  kPriority = 2,
  kRstStream = 3,
  kSettings = 4,
  kPushPromise = 5,
  kPing = 6,
  kGoaway = 7,
  kWindowUpdate = 8,
  kContinuation = 9,
};

inline constexpr uint8_t kEndStream = 0x01;
inline constexpr uint8_t kAck = 0x01;
inline constexpr uint8_t kEndHeaders = 0x04;
inline constexpr uint8_t kPadded = 0x08;
inline constexpr uint8_t kHasPriority = 0x20;

// §7. A peer may send any other value too.
enum class ErrorCode : uint32_t {  // NOLINT(performance-enum-size)
  kNoError = 0,
  kProtocolError = 1,
  kInternalError = 2,
  kFlowControlError = 3,
  kStreamClosed = 5,
  kFrameSizeError = 6,
  kRefusedStream = 7,
  kCancel = 8,
  kCompressionError = 9,
  kEnhanceYourCalm = 11,
  kInadequateSecurity = 12,
  kHttp11Required = 13,
};

// A stream error or a connection error (§5.4).
struct Error {
  ErrorCode code;
  std::string_view cause;  // A static string.
};

// The big-endian number in all of `bytes`, which are at most four.
inline uint32_t ReadNumber(std::string_view bytes) {
  uint32_t value = 0;
  for (const char c : bytes) value = value << 8 | static_cast<unsigned char>(c);
  return value;
}

// A stream id or an increment: four bytes, less the reserved bit.
inline uint32_t Read31(std::string_view bytes) {
  return ReadNumber(bytes.substr(0, 4)) & 0x7fffffff;
}

inline char* WriteNumber(uint32_t value, size_t size, char* out) {
  while (size-- > 0) *out++ = static_cast<char>(value >> (8 * size));
  return out;
}

}  // namespace outrider::http2
