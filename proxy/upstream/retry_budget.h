#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "proxy/config/upstream_settings.h"
#include "proxy/event/time.h"

namespace outrider::upstream {

// Keeps one worker's retries to a share of its requests over the last five to ten seconds.
class RetryBudget {
 public:
  void OnRequest(MonotonicTime now) {
    Roll(now);
    ++current_.requests;
  }

  // Records a retry, if there is room for it. The minimum is shared among `workers`.
  [[nodiscard]] bool Spend(RetryAllowance allowance, size_t workers, MonotonicTime now) {
    Roll(now);
    const uint64_t minimum =
        (allowance.min_per_second * uint64_t{2 * kPeriod.count()} + workers - 1) / workers;
    const uint64_t earned = (current_.requests + previous_.requests) * allowance.percent / 100;
    if (current_.retries + previous_.retries >= minimum + earned) return false;
    ++current_.retries;
    return true;
  }

 private:
  static constexpr std::chrono::seconds kPeriod{5};

  struct Counts {
    uint64_t requests = 0;
    uint64_t retries = 0;
  };

  void Roll(MonotonicTime now) {
    if (now < period_end_) return;
    previous_ = now < period_end_ + kPeriod ? current_ : Counts();
    current_ = {};
    period_end_ = now + kPeriod;
  }

  Counts current_;
  Counts previous_;
  MonotonicTime period_end_;
};

}  // namespace outrider::upstream
