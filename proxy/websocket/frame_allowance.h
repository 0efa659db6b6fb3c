#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "metrics/protocol.h"
#include "proxy/event/time.h"
#include "proxy/http/rate_window.h"
#include "proxy/websocket/frame.h"

namespace outrider::websocket {

// Holds one WebSocket's pings, pongs and empty frames to a rate. A frame with data earns one of
// them, and a ping earns its pong.
class FrameAllowance {
 public:
  // Records a frame from `side`. Returns false if it is one too many.
  [[nodiscard]] bool Admit(Side side, const FrameHeader& header, Rate rate, MonotonicTime now) {
    if (header.opcode == Opcode::kClose) return true;
    if (!header.control() && header.payload_size > 0) {
      Earn(earned_);
      return true;
    }
    if (header.opcode == Opcode::kPing) ExpectPong(Opposite(side));
    if (header.opcode == Opcode::kPong && Spend(pongs_[static_cast<size_t>(side)])) return true;
    return Spend(earned_) || window_.Admit(rate, now);
  }

  void ExpectPong(Side side) { Earn(pongs_[static_cast<size_t>(side)]); }

 private:
  static void Earn(uint16_t& count) {
    if (count < std::numeric_limits<uint16_t>::max()) ++count;
  }
  static bool Spend(uint16_t& count) {
    if (count == 0) return false;
    --count;
    return true;
  }

  RateWindow window_;
  uint16_t earned_ = 0;
  std::array<uint16_t, 2> pongs_ = {};
};

}  // namespace outrider::websocket
