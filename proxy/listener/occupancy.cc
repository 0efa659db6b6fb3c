#include "proxy/listener/occupancy.h"

#include <chrono>

namespace outrider::listener {
namespace {

// A client that has just connected, or just been answered, is likely to have a request on the wire.
constexpr Duration kMinIdleTime = std::chrono::milliseconds(500);

}  // namespace

Downstream* Occupancy::Review(MonotonicTime now) {
  Downstream* found = nullptr;
  for (Downstream& connection : idle_) {
    if (now - connection.idle_since() < kMinIdleTime) break;
    if (connection.IsQuiet()) {
      found = &connection;
      break;
    }
    connection.BeginIdling();
  }
  longest_idle_.store(found != nullptr ? found->idle_since() : kNever, std::memory_order_relaxed);
  return found;
}

void Occupancy::EvictOne(MonotonicTime now) {
  if (Downstream* connection = Review(now)) connection->Evict();
  Review(now);
}

}  // namespace outrider::listener
