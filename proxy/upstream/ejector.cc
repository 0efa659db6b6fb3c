#include "proxy/upstream/ejector.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace outrider::upstream {
namespace {

constexpr uint32_t kMaxEjectionMultiple = 6;

}  // namespace

bool Ejector::OnFailure(discovery::Endpoint& endpoint, std::string_view error, bool reachable,
                        MonotonicTime now) const {
  MonotonicTime was_until = endpoint.ejected_until;
  if (now < was_until || endpoint.silent()) return false;
  const uint32_t failures = ++endpoint.failures_in_a_row;
  if (failures == 1) endpoint.SetLastError(error);
  const uint32_t limit = settings_.consecutive_failures;
  const uint32_t ejections = endpoint.ejections_in_a_row;
  // One that is just back from an ejection goes again at its first failure.
  if (limit == 0 || (failures < limit && ejections == 0)) return false;
  endpoint.failures_in_a_row = 0;
  if (!CanSpare(endpoint, reachable, now)) return false;

  const Duration duration = settings_.duration * std::min(ejections + 1, kMaxEjectionMultiple);
  if (!endpoint.ejected_until.compare_exchange_strong(was_until, now + duration)) return false;
  // Another worker may be ejecting another endpoint at this moment. Each checks again after its own
  // write, so at least one sees the other's, and takes its ejection back if that is one too many.
  if (!CanSpare(endpoint, reachable, now)) {
    endpoint.ejected_until = was_until;
    return false;
  }
  ++endpoint.ejections_in_a_row;
  return true;
}

// Whether ejecting `endpoint` leaves another in use, and keeps to `max_percent`.
bool Ejector::CanSpare(const discovery::Endpoint& endpoint, bool reachable,
                       MonotonicTime now) const {
  size_t total = 0;
  size_t ejected = 1;
  size_t usable = 0;
  for (const discovery::Resolution& resolution : all_.resolutions) {
    for (const auto& other : resolution.endpoints) {
      ++total;
      if (other.get() == &endpoint) continue;
      ejected += other->ejected(now) ? 1 : 0;
      usable += other->usable(now) ? 1 : 0;
    }
  }
  return usable > 0 && (!reachable || ejected * 100 <= total * settings_.max_percent);
}

}  // namespace outrider::upstream
