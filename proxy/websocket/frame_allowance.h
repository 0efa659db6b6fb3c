#pragma once

#include <algorithm>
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
// them, and a ping earns its pong. An empty message that is answered by another is a conversation,
// and neither counts.
class FrameAllowance {
 public:
  // Records a frame from `side`. Returns false if it is one too many.
  [[nodiscard]] bool Admit(Side side, const FrameHeader& header, Rate rate, MonotonicTime now) {
    if (header.opcode == Opcode::kClose) return true;
    if (!header.control() && header.payload_size > 0) {
      Earn(earned_);
      return true;
    }
    if (!header.control() && header.fin && Answers(side)) {
      Earn(earned_);
      return true;
    }
    if (header.opcode == Opcode::kPing) ExpectPong(Opposite(side));
    if (header.opcode == Opcode::kPong && Spend(pongs_[static_cast<size_t>(side)])) return true;
    return Spend(earned_) || window_.Admit(rate, now);
  }

  void ExpectPong(Side side) { Earn(pongs_[static_cast<size_t>(side)]); }

 private:
  // Records an empty message. Returns whether one from the other side was still unanswered.
  bool Answers(Side side) {
    const int step = side == Side::kDownstream ? 1 : -1;
    const bool answers = unanswered_ * step < 0;
    unanswered_ =
        static_cast<int16_t>(std::clamp(unanswered_ + step, -kMostUnanswered, kMostUnanswered));
    return answers;
  }

  static void Earn(uint16_t& count) {
    if (count < std::numeric_limits<uint16_t>::max()) ++count;
  }
  static bool Spend(uint16_t& count) {
    if (count == 0) return false;
    --count;
    return true;
  }

  static constexpr int kMostUnanswered = std::numeric_limits<int16_t>::max();

  RateWindow window_;
  int16_t unanswered_ = 0;  // Above zero if they are the client's.
  uint16_t earned_ = 0;
  std::array<uint16_t, 2> pongs_ = {};
};

}  // namespace outrider::websocket
