#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "proxy/net/io_context.h"
#include "proxy/pipeline/route_table.h"
#include "proxy/server/snapshot.h"
#include "proxy/upstream/cluster.h"
#include "proxy/upstream/monitor.h"

namespace outrider {

// One worker's upstreams, and the route tables that lead to them. The first worker's also runs the
// look-ups and health checks for all.
class Routing {
 public:
  Routing(IoContext& io, size_t worker) : io_(io), worker_(worker) {}

  void Adopt(const Snapshot& snapshot);
  // For a listener of the snapshot that was adopted last.
  std::shared_ptr<const pipeline::RouteTable> TableFor(const Snapshot::Listener& listener) const;

  // Whether any bytes have yet to be delivered to the application, or to what it calls.
  bool Sending(bool with_outbound) const;
  void OnOptionsChanged();
  // Resets the connections whose peer's certificate is no longer trusted.
  void ReviewTrust();

  // Frees what the config no longer has, once nothing uses it.
  void Tidy();
  // Frees everything, on the thread whose buffers it holds. No exchange may be left.
  void Clear();

 private:
  IoContext& io_;
  const size_t worker_;
  std::map<std::string, std::shared_ptr<upstream::Cluster>> by_name_;
  std::vector<std::shared_ptr<upstream::Cluster>> clusters_;  // Those, and any that have gone.
  std::set<std::string> outbound_;  // The names of those that only outbound listeners lead to.
  std::map<const upstream::Origin*, std::unique_ptr<upstream::Monitor>> monitors_;
  std::shared_ptr<const pipeline::TcpListeners> tcp_listeners_;
};

}  // namespace outrider
