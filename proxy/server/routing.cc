#include "proxy/server/routing.h"

#include <algorithm>
#include <utility>

#include "proxy/pipeline/tcp_listeners.h"
#include "proxy/stages/stages.h"

namespace outrider {

void Routing::Adopt(const Snapshot& snapshot) {
  auto old_clusters = std::exchange(by_name_, {});
  auto old_monitors = std::exchange(monitors_, {});
  outbound_.clear();
  for (const Snapshot::Upstream& upstream : snapshot.upstreams) {
    if (!by_name_.insert(old_clusters.extract(upstream.name)).inserted) {
      by_name_[upstream.name] = clusters_.emplace_back(std::make_shared<upstream::Cluster>(
          io_, upstream.name, upstream.stats[worker_], worker_, upstream.stats.size()));
    }
    by_name_[upstream.name]->Configure(upstream.policy, upstream.origins);
    if (upstream.outbound) outbound_.insert(upstream.name);
    if (worker_ != 0) continue;
    for (const std::shared_ptr<upstream::Origin>& origin : upstream.origins) {
      if (!monitors_.insert(old_monitors.extract(origin.get())).inserted) {
        monitors_[origin.get()] = std::make_unique<upstream::Monitor>(io_, origin);
      }
      monitors_[origin.get()]->SetHealthCheck(upstream.policy.health_check);
    }
  }
  auto tcp_listeners = std::make_shared<pipeline::TcpListeners>();
  for (const Snapshot::Listener& listener : snapshot.listeners) {
    if (!listener.identity->tcp) continue;
    const BackendRef& backend = listener.routes.front().config.backends.front();
    tcp_listeners->Add(listener.identity->bound, by_name_.at(backend.upstream));
  }
  tcp_listeners_ = std::move(tcp_listeners);
}

std::shared_ptr<const pipeline::RouteTable> Routing::TableFor(
    const Snapshot::Listener& listener) const {
  pipeline::RouteTable table = {
      .listener = listener.identity->name,
      .pseudonym = listener.identity->pseudonym,
      .allowed_peers = listener.allowed_peers,
      .requires_certificate = listener.tls && !listener.tls->settings().client_ca.empty(),
      .stats = listener.stats[worker_],
      .index = listener.index,
      .tcp_listeners = listener.identity->tcp ? tcp_listeners_ : nullptr};
  table.routes.reserve(listener.routes.size());
  for (const auto& [config, stats] : listener.routes) {
    pipeline::Route& route = table.routes.emplace_back(pipeline::Route{
        .config = config, .stats = stats[worker_], .stages = stages::StagesOf(config)});
    if (!config.stages.allowed_peers.empty()) table.guarded_routes[route.stats.get()] = &config;
    for (const auto& [name, weight] : config.backends) {
      if (weight > 0) route.backends.push_back({by_name_.at(name), weight});
    }
  }
  return std::make_shared<const pipeline::RouteTable>(std::move(table));
}

bool Routing::Sending(bool with_outbound) const {
  return std::ranges::any_of(clusters_, [&](const auto& cluster) {
    return (with_outbound || !outbound_.contains(cluster->name())) && cluster->Sending();
  });
}

void Routing::OnOptionsChanged() {
  for (const auto& cluster : clusters_) cluster->OnOptionsChanged();
}

void Routing::ReviewTrust() {
  for (const auto& cluster : clusters_) cluster->ReviewTrust();
}

void Routing::Tidy() {
  std::erase_if(clusters_,
                [](const auto& cluster) { return cluster.use_count() == 1 && !cluster->InUse(); });
  for (const auto& cluster : clusters_) cluster->Tidy();
}

void Routing::Clear() {
  monitors_.clear();
  io_.loop.FreeRetired();
  tcp_listeners_.reset();
  by_name_.clear();
  clusters_.clear();
}

}  // namespace outrider
