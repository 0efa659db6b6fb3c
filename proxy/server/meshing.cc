#include "proxy/server/meshing.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace outrider::server {

std::unique_ptr<mesh::Membership> JoinMesh(Workers& workers, mesh::CapturePorts ports) {
  const auto spread_proof = [&workers](const Ip& peer, const tls::Proof& proof) {
    workers.PostToEach([peer, proof](Worker& worker) { worker.ExtendTrust(peer, proof); });
  };
  const auto publish = [&workers](const PeerAddress& address,
                                  const std::shared_ptr<const mesh::Destination>& answer) {
    workers.PostToEach(
        [address, answer](Worker& worker) { worker.AdoptDestination(address, answer); });
  };
  std::unique_ptr<mesh::Membership> mesh(new mesh::Membership{
      ports, spread_proof, mesh::Directory(publish), mesh::Upstreams(workers.all().size())});
  workers.OnEach([&](Worker& worker) { worker.JoinMesh(*mesh); });
  return mesh;
}

absl::StatusOr<ProxyConfig> WithCapturedListeners(ProxyConfig config, mesh::CapturePorts ports) {
  for (const bool outbound : {false, true}) {
    const std::string name = outbound ? "mesh-outbound" : "mesh-inbound";
    if (std::ranges::count(config.listeners, name, &ListenerConfig::name) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("listener \"", name, "\": the mesh has taken that name; choose another"));
    }
    config.listeners.push_back(
        {.name = name,
         .address = absl::StrCat(":", outbound ? ports.outbound : ports.inbound),
         .outbound = outbound,
         .captured = true,
         .routes = {{.name = "default"}}});
  }
  return config;
}

std::vector<EndpointInfo> MeshEndpoints(Workers& workers) {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, EndpointInfo> sums;
  workers.OnEach([&](Worker& worker) {
    const std::vector<EndpointInfo> own = worker.MeshEndpoints();
    const std::scoped_lock lock(mutex);
    for (const EndpointInfo& info : own) {
      const auto [entry, is_first] = sums.try_emplace({info.upstream, info.url}, info);
      if (is_first) continue;
      EndpointInfo& sum = entry->second;
      sum.active_requests += info.active_requests;
      sum.requests += info.requests;
      sum.failures += info.failures;
      if (info.health != "healthy") sum.health = info.health;
      if (!info.last_error.empty()) sum.last_error = info.last_error;
    }
  });
  std::vector<EndpointInfo> all;
  all.reserve(sums.size());
  for (auto& [key, sum] : sums) all.push_back(std::move(sum));
  return all;
}

}  // namespace outrider::server
