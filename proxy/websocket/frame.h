// Frames (RFC 6455 §5), and writing them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/websocket/mask.h"

namespace outrider::websocket {

enum class Opcode : uint8_t {
  kContinuation = 0,
  kText = 1,
  kBinary = 2,
  kClose = 8,
  kPing = 9,
  kPong = 10,
};

// §7.4.1. Peers use others too.
enum class CloseCode : uint16_t {
  kGoingAway = 1001,
  kProtocolError = 1002,
  kNoStatus = 1005,  // Stands for a Close frame without a code.
  kAbnormal = 1006,  // Stands for an end without a Close frame.
  kInvalidPayload = 1007,
  kPolicyViolation = 1008,
  kMessageTooBig = 1009,
  kInternalError = 1011,
};

// What a Close frame of our own says. `reason` is a literal that fits one.
struct Farewell {
  CloseCode code;
  std::string_view reason;
};

inline constexpr size_t kMaxHeaderSize = 14;
inline constexpr size_t kMaxControlPayloadSize = 125;

// RSV1, as it lies in a frame's first byte (RFC 7692 §6).
inline constexpr uint8_t kCompressedBit = 0x40;

struct FrameHeader {
  bool control() const { return opcode >= Opcode::kClose; }

  Opcode opcode = Opcode::kContinuation;
  bool fin = true;
  uint8_t reserved_bits = 0;
  std::optional<MaskingKey> key;
  uint64_t payload_size = 0;
};

void WriteHeader(const FrameHeader& header, Chain& out);

// Takes the frame's payload from `payload`, and masks it if the header has a key.
void WriteFrame(FrameHeader header, Chain& payload, Chain& out);

Chain ClosePayload(const Farewell& farewell);

}  // namespace outrider::websocket
