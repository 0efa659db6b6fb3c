#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "metrics/protocol.h"
#include "proxy/buffer/chain.h"
#include "proxy/event/timer.h"
#include "proxy/websocket/mask.h"

namespace outrider::websocket {

class Session;

// Pings an end of a WebSocket that has been silent for `websocket.ping_interval`, and expels it if
// it stays silent for as long again.
class KeepAlive {
 public:
  explicit KeepAlive(Session& session);

  // For when the interval may have changed.
  void SetTimer();

  // That side has sent something, or taken something.
  void NoteAlive(Side side);

  // Whether that side is to be pinged as soon as it is between frames.
  bool Owes(Side side) const { return ends_[static_cast<size_t>(side)].ping == Ping::kDue; }
  // The payload of that ping, which then counts as sent.
  Chain TakePing(Side side);
  // Whether a pong answers one of our pings, and not the other end's or another proxy's.
  bool IsOurs(std::string_view pong) const { return std::ranges::equal(pong, payload_); }

 private:
  enum class Ping : uint8_t { kNone, kDue, kSent };

  struct End {
    MonotonicTime quiet_since;
    Ping ping = Ping::kNone;
  };

  void CheckSilence();

  Session& session_;
  Timer timer_;
  std::array<End, 2> ends_;
  const MaskingKey payload_ = NewMaskingKey();
};

}  // namespace outrider::websocket
