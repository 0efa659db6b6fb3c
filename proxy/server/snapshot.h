#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/config/proxy_config.h"
#include "proxy/discovery/endpoint_info.h"
#include "proxy/discovery/source.h"
#include "proxy/listener/identity.h"
#include "proxy/pipeline/route_table.h"
#include "proxy/server/credentials_by_name.h"
#include "proxy/tls/credentials.h"
#include "proxy/upstream/cluster.h"

namespace outrider {

// One set of cells for each worker. Snapshots pass it on for as long as its name lasts.
template <typename Stats>
using PerWorker = std::vector<std::shared_ptr<Stats>>;

// A config with its files loaded. All threads share it, and only its origins' endpoints change.
struct Snapshot {
  struct Upstream {
    std::string name;
    upstream::Policy policy;
    bool outbound = false;  // Only outbound listeners lead to it.
    std::vector<std::shared_ptr<upstream::Origin>> origins;
    PerWorker<upstream::ClusterStats> stats;
  };

  struct Route {
    const RouteConfig& config;  // The index has it.
    PerWorker<pipeline::RouteStats> stats;
  };

  struct Listener {
    std::shared_ptr<ListenerIdentity> identity;
    AddressText address;
    std::shared_ptr<tls::ServerCredentials> tls;  // Null for clear.
    std::vector<std::string> allowed_peers;
    std::shared_ptr<const RouteIndex> index;
    std::vector<Route> routes;
    PerWorker<pipeline::ListenerStats> stats;
  };

  // Takes over from `previous` whatever has not changed. May block on files and look-ups.
  static absl::StatusOr<std::shared_ptr<const Snapshot>> Build(const ProxyConfig& config,
                                                               const Snapshot& previous,
                                                               size_t workers);

  uint64_t version = 0;
  Options options;
  std::vector<Listener> listeners;
  std::vector<Upstream> upstreams;
  CredentialsByName<tls::ServerCredentials> server_credentials;
  CredentialsByName<tls::ClientCredentials> client_credentials;

  // Both kinds.
  std::vector<tls::Credentials*> credentials() const;

  // As they are now.
  std::vector<EndpointInfo> Endpoints() const;
};

}  // namespace outrider
