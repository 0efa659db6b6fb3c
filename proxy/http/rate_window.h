#pragma once

#include <chrono>
#include <cstdint>

#include "api/options.h"

namespace outrider {

// Counts events against a limit of so many per period. The caller supplies the time.
class RateWindow {
 public:
  // Records one event. Returns false once the period holds more than `rate` allows.
  [[nodiscard]] bool Admit(Rate rate, std::chrono::steady_clock::time_point now) {
    // Kept in milliseconds that wrap, since each connection has several of these.
    const auto milliseconds = static_cast<uint32_t>(now.time_since_epoch() / kTick);
    if (count_ == 0 || (milliseconds - period_start_) * kTick >= rate.period) {
      period_start_ = milliseconds;
      count_ = 0;
    }
    if (count_ >= rate.count) return false;
    ++count_;
    return true;
  }

 private:
  static constexpr std::chrono::milliseconds kTick{1};

  uint32_t period_start_ = 0;
  uint32_t count_ = 0;
};

}  // namespace outrider
