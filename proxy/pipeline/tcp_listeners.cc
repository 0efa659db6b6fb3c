#include "proxy/pipeline/tcp_listeners.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace outrider::pipeline {
namespace {

struct HostAndPort {
  explicit HostAndPort(const Address& address)
      : host(address.ToString()), port(host.substr(host.rfind(':') + 1)) {
    host.resize(host.rfind(':'));
  }

  std::string host;
  std::string port;
};

bool IsWildcard(const std::string& host) { return host == "0.0.0.0" || host == "[::]"; }

}  // namespace

void TcpListeners::Add(const Address& bound, std::shared_ptr<const upstream::Cluster> cluster) {
  const HostAndPort place(bound);
  by_port_.emplace(place.port, Listener{place.host, std::move(cluster)});
}

bool TcpListeners::LeadBack(const Address& local, const upstream::Cluster& cluster) const {
  const HostAndPort start(local);
  std::vector<const upstream::Cluster*> reached = {&cluster};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Address& address : reached[i]->Addresses()) {
      const HostAndPort to(address);
      const auto arrives_at = [&](const std::string& host) {
        return to.host == host || IsWildcard(to.host) ||
               (IsWildcard(host) && (address.IsLoopback() || to.host == start.host));
      };
      if (to.port == start.port && arrives_at(start.host)) return true;
      for (auto [entry, end] = by_port_.equal_range(to.port); entry != end; ++entry) {
        const Listener& next = entry->second;
        if (arrives_at(next.host) && std::ranges::count(reached, next.cluster.get()) == 0) {
          reached.push_back(next.cluster.get());
        }
      }
    }
  }
  return false;
}

}  // namespace outrider::pipeline
