#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "proxy/event/time.h"

namespace outrider::upstream {

// Whether an endpoint answers far more slowly than another. Counting requests in progress cannot
// tell that at a low rate, when both counts are mostly zero. The caller supplies the time.
class Pace {
 public:
  void OnSuccess(Duration took, MonotonicTime now) {
    times_ = {times_[1], times_[2], took};
    last_tried_ = now;
  }

  // Failing fast must not draw requests.
  void OnFailure() { times_ = {}; }

  // One slow answer is not enough, and one quick answer ends it.
  bool Lags(const Pace& other) const {
    return other.best() > Duration::zero() &&
           best() > std::max(other.best() * kFactor, other.best() + kMargin);
  }

  // Records that it lost a request by lagging. True if it should have this one, to be timed anew.
  [[nodiscard]] bool IsDueATrial(MonotonicTime now) {
    if (++passed_over_ < kTrialEvery && now < last_tried_ + kTrialInterval) return false;
    passed_over_ = 0;
    last_tried_ = now;
    return true;
  }

 private:
  static constexpr int kFactor = 4;
  static constexpr Duration kMargin = std::chrono::milliseconds(10);
  static constexpr uint32_t kTrialEvery = 200;
  static constexpr Duration kTrialInterval = std::chrono::seconds(10);

  Duration best() const { return std::ranges::min(times_); }

  std::array<Duration, 3> times_ = {};  // Zero for unknown.
  MonotonicTime last_tried_;
  uint32_t passed_over_ = 0;
};

}  // namespace outrider::upstream
