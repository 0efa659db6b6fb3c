#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/cells.h"
#include "proxy/http/failure.h"
#include "proxy/net/io_context.h"
#include "proxy/upstream/cluster.h"

namespace outrider {

struct RouteStats {
  static uint32_t Key(Protocol protocol, uint16_t status) {
    return static_cast<uint32_t>(protocol) << 16 | status;
  }
  static Protocol ProtocolOf(uint32_t key) { return static_cast<Protocol>(key >> 16); }
  static uint16_t StatusOf(uint32_t key) { return static_cast<uint16_t>(key); }

  metrics::SparseCounters requests;
  metrics::SparseCounters grpc_statuses;  // By code, 0 to 16.
  metrics::LongTimeHistogram duration;
};

struct ListenerStats {
  metrics::Gauge active_requests;
  metrics::ShortTimeHistogram proxy_delay;
  RouteStats unrouted;
};

struct Route {
  std::string name;
  std::vector<std::string> hosts;  // Empty matches all.
  std::string path_prefix;
  std::shared_ptr<upstream::Cluster> cluster;
  std::shared_ptr<RouteStats> stats;
};

// One listener's routes, as one worker sees them. An exchange pins the table that it began with.
class RouteTable {
 public:
  RouteTable(std::string listener, std::shared_ptr<ListenerStats> stats, std::vector<Route> routes);

  // A route that names the host beats one that does not; then the longest prefix of whole segments
  // wins; then the first. Null if none matches.
  const Route* Match(std::string_view authority, std::string_view target) const;

  const std::string& listener() const { return listener_; }
  ListenerStats& stats() const { return *stats_; }

 private:
  std::string listener_;
  std::shared_ptr<ListenerStats> stats_;
  std::vector<Route> routes_;  // By precedence.
};

}  // namespace outrider
