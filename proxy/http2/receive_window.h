#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "proxy/event/time.h"

namespace outrider::http2 {

// How much the peer may still send on a stream or a connection, and when to let it send more.
class ReceiveWindow {
 public:
  struct Terms {
    uint64_t margin;  // Granted beyond what is wanted, so that updates are few.
    uint64_t maximum;
    uint64_t threshold;  // Above it there is no update.
  };

  explicit ReceiveWindow(int64_t size) : size_(size) {}

  // Negative after a lowered SETTINGS_INITIAL_WINDOW_SIZE (RFC 9113 §6.9.2).
  int64_t size() const { return size_; }

  // Returns false if the peer has sent more than it may.
  [[nodiscard]] bool Consume(uint32_t bytes) {
    size_ -= bytes;
    return bytes == 0 || size_ >= 0;
  }

  void Shift(int64_t change) { size_ += change; }

  // The increment to send, if any, for a reader that wants that many bytes.
  uint32_t Replenish(uint64_t wanted, const Terms& terms) {
    if (wanted == 0 || size_ >= static_cast<int64_t>(wanted)) return 0;
    if (size_ > static_cast<int64_t>(terms.threshold)) return 0;
    const auto target = static_cast<int64_t>(std::min(wanted + terms.margin, terms.maximum));
    const int64_t increment = std::clamp<int64_t>(target - size_, 0, 0x7fffffff);
    size_ += increment;
    return static_cast<uint32_t>(increment);
  }

 private:
  int64_t size_;
};

// What a reader is likely to want: twice what it has taken lately. So a window doubles with each
// round trip while the reader keeps up, and a trickle never claims a large one.
class Appetite {
 public:
  void Record(uint64_t taken, MonotonicTime now) {
    if (now >= period_end_) {
      previous_ = now < period_end_ + kPeriod ? current_ : 0;
      current_ = 0;
      period_end_ = now + kPeriod;
    }
    current_ += taken;
  }

  uint64_t wanted() const { return 2 * std::max(current_, previous_); }

 private:
  // Longer than the round trips that matter.
  static constexpr Duration kPeriod = std::chrono::milliseconds(250);

  MonotonicTime period_end_;
  uint64_t current_ = 0;
  uint64_t previous_ = 0;
};

}  // namespace outrider::http2
