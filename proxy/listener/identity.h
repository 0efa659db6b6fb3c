#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "proxy/config/address.h"
#include "proxy/event/time.h"

namespace outrider::listener {

// What makes a listener the same one from snapshot to snapshot: a name, an address and a kind.
struct Identity {
  bool outbound() const { return !pseudonym.empty(); }
  bool takes_sidecars() const { return captured && !outbound(); }

  const std::string name;
  const std::string address;
  const std::string pseudonym;  // See RouteTable.
  const bool tcp = false;
  const bool captured = false;
  Address bound;  // Set once, by `Ports::Bind`, before another thread sees the listener.
  std::atomic<int64_t> connections = 0;
  std::atomic<MonotonicTime> last_accepted = MonotonicTime();
};

}  // namespace outrider::listener
