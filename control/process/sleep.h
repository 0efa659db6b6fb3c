#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <random>
#include <stop_token>

namespace outrider::process {

// Returns false, at once, if the thread is asked to stop.
inline bool SleepFor(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

// Pauses that double up to a limit, each cut by up to half at random, so that those who lost a
// server together do not come back together.
class Backoff {
 public:
  static constexpr std::chrono::milliseconds kFirst{200};
  static constexpr std::chrono::milliseconds kLongest{5000};

  Backoff() = default;
  Backoff(std::chrono::milliseconds first, std::chrono::milliseconds longest)
      : first_(first), longest_(longest) {}

  std::chrono::milliseconds Next() {
    const auto most = limit_.count();
    limit_ = std::min(limit_ * 2, longest_);
    std::random_device random;
    return std::chrono::milliseconds(std::uniform_int_distribution(most / 2, most)(random));
  }

  void Reset() { limit_ = first_; }

 private:
  std::chrono::milliseconds first_ = kFirst;
  std::chrono::milliseconds longest_ = kLongest;
  std::chrono::milliseconds limit_ = first_;
};

}  // namespace outrider::process
