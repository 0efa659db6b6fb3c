#pragma once

#include <algorithm>
#include <chrono>

namespace outrider::controller::discovery {

// Holds the work of answering one sidecar to a share of one core. The caller supplies the time.
class Allowance {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr int kShare = 50;  // One part in so many.
  // What it may have at once, which is enough to ask anew about as many addresses as it may follow.
  static constexpr std::chrono::milliseconds kBurst{200};

  // Records CPU time that a request took, and returns how long to wait before reading the next.
  Clock::duration Charge(Clock::duration cost, Clock::time_point now) {
    repaid_at_ = std::max(repaid_at_, now) + cost * kShare;
    return std::max(repaid_at_ - now - kBurst * kShare, Clock::duration::zero());
  }

 private:
  Clock::time_point repaid_at_;
};

}  // namespace outrider::controller::discovery
