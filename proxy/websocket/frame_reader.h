#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/websocket/frame.h"

namespace outrider::websocket {

// What the handshake has agreed, and so what the reserved bits may mean.
enum class Extensions : uint8_t { kNone, kDeflate, kUnknown };

// The start of a frame: a data frame's header, or all of a control frame.
struct FrameStart {
  std::string_view control_payload() const { return {unmasked.data(), header.payload_size}; }
  CloseCode close_code() const;

  FrameHeader header;
  size_t size = 0;         // On the wire.
  std::string_view fault;  // Which rule it breaks, for the peer to read.
  std::array<char, kMaxControlPayloadSize> unmasked;
};

// Follows one peer's frames as they stream, and checks them. It holds none of their bytes, and
// never looks at a message's.
class FrameReader {
 public:
  static constexpr size_t kMaxStartSize = 2 + sizeof(MaskingKey) + kMaxControlPayloadSize;

  enum class Result : uint8_t { kNeedsInput, kStarted, kMalformed };

  struct Rules {
    bool masked;  // A client's frames are, and a server's are not.
    Extensions extensions = Extensions::kNone;
  };

  // For when nothing is `unread`. `bytes` begin with the next frame; after `kNeedsInput`, give the
  // same ones again with more.
  Result Start(std::string_view bytes, Rules rules, FrameStart& start);

  // Passes over payload, of which `available` bytes are at hand. Returns how many are this frame's.
  size_t Advance(size_t available) {
    const size_t size = std::min<uint64_t>(available, unread_);
    unread_ -= size;
    return size;
  }

  // What is left of the current data frame's payload.
  uint64_t unread() const { return unread_; }
  bool between_messages() const { return unread_ == 0 && !fragmented_; }
  // The payloads' sum in the message's frames so far, the current one whole.
  uint64_t message_size() const { return message_size_; }

 private:
  std::string_view Check(const FrameHeader& header, bool masked, Rules rules) const;

  uint64_t unread_ = 0;
  uint64_t message_size_ = 0;
  bool fragmented_ = false;  // The current message has a frame still to begin.
};

}  // namespace outrider::websocket
