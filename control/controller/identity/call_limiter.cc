#include "control/controller/identity/call_limiter.h"

#include <algorithm>
#include <functional>

namespace outrider::identity {

bool CallLimiter::Admit(const std::string& token, Clock::time_point now) {
  const size_t hash = std::hash<std::string>()(token);
  const std::lock_guard lock(mutex_);
  if (now >= next_sweep_) {
    std::erase_if(rested_at_, [now](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + kInterval;
  }
  Clock::time_point& rested_at = rested_at_[hash];
  const Clock::time_point after = std::max(rested_at, now) + kInterval;
  if (after > now + kBurst * kInterval) return false;
  rested_at = after;
  return true;
}

size_t CallLimiter::remembered() const {
  const std::lock_guard lock(mutex_);
  return rested_at_.size();
}

}  // namespace outrider::identity
