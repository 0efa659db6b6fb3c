#include "proxy/http2/frame_writer.h"

#include <array>

namespace outrider::http2 {
namespace {

void WriteWord(uint32_t value, Chain& out) {
  std::array<char, 4> bytes;
  WriteNumber(value, bytes.size(), bytes.data());
  out.Append({bytes.data(), bytes.size()});
}

}  // namespace

void WriteFrameHeader(FrameType type, uint8_t flags, uint32_t stream, size_t length, Chain& out) {
  out.Fill(kFrameHeaderSize, [&](std::span<char> room) {
    char* at = WriteNumber(length, 3, room.data());
    *at++ = static_cast<char>(type);
    *at++ = static_cast<char>(flags);
    WriteNumber(stream, 4, at);
    return kFrameHeaderSize;
  });
}

void WriteFrame(FrameType type, uint8_t flags, uint32_t stream, std::string_view payload,
                Chain& out) {
  WriteFrameHeader(type, flags, stream, payload.size(), out);
  out.Append(payload);
}

void WriteFieldBlock(uint32_t stream, std::string_view block, bool end_stream, Chain& out) {
  FrameType type = FrameType::kHeaders;
  uint8_t flags = end_stream ? kEndStream : 0;
  for (; block.size() > kDefaultMaxFrameSize; block.remove_prefix(kDefaultMaxFrameSize)) {
    WriteFrame(type, flags, stream, block.substr(0, kDefaultMaxFrameSize), out);
    type = FrameType::kContinuation;
    flags = 0;
  }
  WriteFrame(type, flags | kEndHeaders, stream, block, out);
}

void WriteRstStream(uint32_t stream, ErrorCode code, Chain& out) {
  WriteFrameHeader(FrameType::kRstStream, 0, stream, 4, out);
  WriteWord(static_cast<uint32_t>(code), out);
}

void WriteWindowUpdate(uint32_t stream, uint32_t increment, Chain& out) {
  WriteFrameHeader(FrameType::kWindowUpdate, 0, stream, 4, out);
  WriteWord(increment, out);
}

void WriteGoaway(uint32_t last_stream, const Error& reason, Chain& out) {
  WriteFrameHeader(FrameType::kGoaway, 0, 0, 8 + reason.cause.size(), out);
  WriteWord(last_stream, out);
  WriteWord(static_cast<uint32_t>(reason.code), out);
  out.Append(reason.cause);
}

}  // namespace outrider::http2
