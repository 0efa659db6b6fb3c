#include "proxy/websocket/frame.h"

#include <array>

namespace outrider::websocket {

void WriteHeader(const FrameHeader& header, Chain& out) {
  const uint64_t size = header.payload_size;
  const int extended = size < 126 ? 0 : size <= 0xffff ? 2 : 8;
  const uint64_t length = extended == 0 ? size : extended == 2 ? 126 : 127;
  std::array<char, kMaxHeaderSize> bytes;
  char* at = bytes.data();
  *at++ = static_cast<char>((header.fin ? 0x80 : 0) | header.reserved_bits |
                            static_cast<uint8_t>(header.opcode));
  *at++ = static_cast<char>((header.key ? 0x80 : 0) | length);
  for (int byte = extended - 1; byte >= 0; --byte) *at++ = static_cast<char>(size >> (8 * byte));
  if (header.key) {
    for (const char byte : *header.key) *at++ = byte;
  }
  out.Append({bytes.data(), at});
}

void WriteFrame(FrameHeader header, Chain& payload, Chain& out) {
  WriteHeader(header, out);
  if (header.key) return MoveMasked(payload, header.payload_size, *header.key, out);
  out.MoveFrom(payload, header.payload_size);
}

Chain ClosePayload(const Farewell& farewell) {
  const auto code = static_cast<uint16_t>(farewell.code);
  const std::array<char, 2> bytes = {static_cast<char>(code >> 8), static_cast<char>(code)};
  Chain payload({bytes.data(), bytes.size()});
  payload.Append(farewell.reason);
  return payload;
}

}  // namespace outrider::websocket
