#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <vector>

#include "proxy/net/io_context.h"
#include "proxy/server/snapshot.h"

namespace outrider {

// Finds out, by connecting, whether every upstream has an endpoint that accepts connections.
// Those that only the application calls are left out, or one outage would spread to every caller.
class ReadinessProbe {
 public:
  // Calls `done` once, from a later task and within about half a second, unless it is destroyed.
  ReadinessProbe(IoContext& io, const Snapshot& snapshot, std::function<void(bool ready)> done);
  ~ReadinessProbe();

 private:
  class Attempt;

  void Try(size_t upstream, const Address& address);
  void Conclude();

  IoContext& io_;
  std::function<void(bool)> done_;
  std::list<Attempt> attempts_;
  std::vector<bool> reached_;  // By upstream.
  size_t pending_ = 0;
  Timer timer_;
};

}  // namespace outrider
