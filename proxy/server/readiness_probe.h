#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <string_view>
#include <vector>

#include "proxy/net/io_context.h"
#include "proxy/server/snapshot.h"

namespace outrider::server {

// Finds out, by connecting, whether every upstream has an endpoint that accepts connections.
// Those that only the application calls are left out, or one outage would spread to every caller.
class ReadinessProbe {
 public:
  // Is told what keeps the proxy from being ready, which is empty if nothing does.
  using Done = std::function<void(std::string_view obstacle)>;

  // Calls `done` once, from a later task and within about half a second, unless it is destroyed.
  ReadinessProbe(IoContext& io, const Snapshot& snapshot, Done done);
  ~ReadinessProbe();

 private:
  class Attempt;

  void Try(size_t upstream, const Address& address);
  void Conclude();

  IoContext& io_;
  Done done_;
  std::list<Attempt> attempts_;
  std::vector<bool> reached_;  // By upstream.
  size_t pending_ = 0;
  std::string_view obstacle_ = "the application is not accepting connections";
  Timer timer_;
};

}  // namespace outrider::server
