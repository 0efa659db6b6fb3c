// A whole, merged configuration as plain data. Names are unique within their list, and every
// route's upstream exists: whoever builds one has checked that.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/options.h"
#include "proxy/tls/settings.h"

namespace outrider {

struct RouteConfig {
  std::string name;
  std::vector<std::string> hosts;  // Exact names without a port, in any case. Empty matches all.
  std::string path_prefix;         // Matches whole segments. Empty matches all.
  std::string upstream;
};

struct ListenerConfig {
  std::string name;
  std::string address;  // See AddressText.
  std::optional<tls::ServerSettings> tls;
  // A route that names the host beats one that does not; then the longest prefix; then the first.
  std::vector<RouteConfig> routes;
};

struct UpstreamConfig {
  std::string name;
  std::vector<std::string> endpoints;  // See EndpointUrl. At least one.
  tls::ClientSettings tls;             // For https endpoints.
  std::string server_name;             // Verified and sent as SNI in place of the URL's host.
};

struct ProxyConfig {
  uint64_t version = 0;
  Options options;
  std::vector<ListenerConfig> listeners;
  std::vector<UpstreamConfig> upstreams;
};

}  // namespace outrider
