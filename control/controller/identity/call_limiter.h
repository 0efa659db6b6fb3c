#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>
#include <unordered_map>

namespace outrider::identity {

// Limits how often each token may ask for a certificate, before the API server is troubled with it.
// The caller supplies the time. Any thread may call.
class CallLimiter {
 public:
  using Clock = std::chrono::steady_clock;

  // A token may make this many calls at once, and then one in each interval.
  static constexpr int kBurst = 10;
  static constexpr std::chrono::milliseconds kInterval{500};

  [[nodiscard]] bool Admit(const std::string& token, Clock::time_point now);

  // It remembers only the tokens of the last few seconds.
  size_t remembered() const;

 private:
  mutable std::mutex mutex_;
  // By the token's hash: when it has its whole burst again.
  std::unordered_map<size_t, Clock::time_point> rested_at_;
  Clock::time_point next_sweep_;
};

}  // namespace outrider::identity
