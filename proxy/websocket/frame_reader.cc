#include "proxy/websocket/frame_reader.h"

namespace outrider::websocket {
namespace {

uint64_t ReadNumber(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// RFC 6455 §7.4, with 1012 to 1014 from IANA's registry.
bool IsClosePayload(std::string_view payload) {
  if (payload.size() < 2) return payload.empty();
  const uint64_t code = ReadNumber(payload.substr(0, 2));
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
         (code >= 3000 && code <= 4999);
}

}  // namespace

CloseCode FrameStart::close_code() const {
  if (header.payload_size == 0) return CloseCode::kNoStatus;
  return static_cast<CloseCode>(ReadNumber(control_payload().substr(0, 2)));
}

// RFC 6455 §5.2.
FrameReader::Result FrameReader::Start(std::string_view bytes, Rules rules, FrameStart& start) {
  const auto malformed = [&](std::string_view fault) {
    start.fault = fault;
    return Result::kMalformed;
  };
  if (bytes.size() < 2) return Result::kNeedsInput;
  FrameHeader& header = start.header;
  header = {.opcode = static_cast<Opcode>(bytes[0] & 0x0f),
            .fin = (bytes[0] & 0x80) != 0,
            .reserved_bits = static_cast<uint8_t>(bytes[0] & 0x70),
            .payload_size = static_cast<uint64_t>(bytes[1] & 0x7f)};
  const std::string_view fault = Check(header, (bytes[1] & 0x80) != 0, rules);
  if (!fault.empty()) return malformed(fault);

  const size_t extended = header.payload_size < 126 ? 0 : header.payload_size == 126 ? 2 : 8;
  start.size = 2 + extended + (rules.masked ? sizeof(MaskingKey) : 0);
  if (bytes.size() < start.size) return Result::kNeedsInput;
  if (extended > 0) header.payload_size = ReadNumber(bytes.substr(2, extended));
  if (header.payload_size >> 63 != 0) return malformed("a frame's length has its top bit set");
  MaskingKey key = {};
  if (rules.masked) {
    bytes.copy(key.data(), key.size(), 2 + extended);
    header.key = key;
  }

  if (header.control()) {
    const std::string_view payload = bytes.substr(start.size, header.payload_size);
    if (payload.size() < header.payload_size) return Result::kNeedsInput;
    start.size += payload.size();
    Mask(payload, key, start.unmasked.data());
    if (header.opcode == Opcode::kClose && !IsClosePayload(start.control_payload())) {
      return malformed("a Close frame's code is not one that may be sent");
    }
  } else {
    unread_ = header.payload_size;
    message_size_ = (fragmented_ ? message_size_ : 0) + unread_;
    fragmented_ = !header.fin;
  }
  return Result::kStarted;
}

// All that the first two bytes can show.
std::string_view FrameReader::Check(const FrameHeader& header, bool masked, Rules rules) const {
  if (masked != rules.masked) {
    return masked ? "a server's frame is masked" : "a client's frame is not masked";
  }
  bool begins_message = false;
  switch (header.opcode) {
    case Opcode::kText:
    case Opcode::kBinary:
      if (fragmented_) return "a message begins inside another";
      begins_message = true;
      break;
    case Opcode::kContinuation:
      if (!fragmented_) return "a continuation frame has no message to continue";
      break;
    case Opcode::kClose:
    case Opcode::kPing:
    case Opcode::kPong:
      if (!header.fin) return "a control frame is fragmented";
      if (header.payload_size > kMaxControlPayloadSize) return "a control frame is over 125 bytes";
      break;
    default:
      return "a frame has a reserved opcode";
  }
  const bool compressed = rules.extensions == Extensions::kDeflate && begins_message &&
                          header.reserved_bits == kCompressedBit;
  if (header.reserved_bits == 0 || compressed || rules.extensions == Extensions::kUnknown)
    return {};
  return "a frame has a reserved bit that no agreed extension gives it";
}

}  // namespace outrider::websocket
