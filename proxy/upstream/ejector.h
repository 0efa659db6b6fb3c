#pragma once

#include <string_view>

#include "proxy/config/upstream_settings.h"
#include "proxy/discovery/endpoint.h"
#include "proxy/discovery/endpoint_set.h"
#include "proxy/event/time.h"

namespace outrider::upstream {

// Sets an endpoint aside for a while when requests to it keep failing. The counts are atomics in
// the endpoints, so that all workers' requests add up and an ejection holds for every worker. An
// ejector has no state of its own, takes no lock and does no I/O. The caller supplies the time.
class Ejector {
 public:
  // `all` has the upstream's endpoints. Both outlive it.
  Ejector(const Ejection& settings, const discovery::EndpointSet& all)
      : settings_(settings), all_(all) {}

  static void OnSuccess(discovery::Endpoint& endpoint, MonotonicTime now) {
    // Writing only a change lets the workers go on sharing the cache line.
    if (endpoint.failures_in_a_row != 0) endpoint.failures_in_a_row = 0;
    if (endpoint.ejections_in_a_row != 0 && !endpoint.ejected(now)) endpoint.ejections_in_a_row = 0;
  }

  // Returns true if this failure has ejected the endpoint. `reachable` is false if it did not take
  // the connection.
  [[nodiscard]] bool OnFailure(discovery::Endpoint& endpoint, std::string_view error,
                               bool reachable, MonotonicTime now) const;

 private:
  bool CanSpare(const discovery::Endpoint& endpoint, bool reachable, MonotonicTime now) const;

  const Ejection& settings_;
  const discovery::EndpointSet& all_;
};

}  // namespace outrider::upstream
