#include "proxy/server/snapshot.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proxy/config/file_settings.h"
#include "proxy/pipeline/forwarding.h"
#include "proxy/route/route_index.h"

namespace outrider {
namespace {

absl::Status Within(const char* kind, const std::string& name, const absl::Status& status) {
  return {status.code(), absl::StrCat(kind, " \"", name, "\": ", status.message())};
}

template <typename Item, typename Name>
std::map<std::string_view, const Item*> ByName(const std::vector<Item>& items, Name name_of) {
  std::map<std::string_view, const Item*> map;
  for (const Item& item : items) map[name_of(item)] = &item;
  return map;
}

// The names of the upstreams that outbound listeners lead to, and no others do.
std::set<std::string_view> OutboundUpstreams(const ProxyConfig& config) {
  std::set<std::string_view> outbound;
  std::set<std::string_view> inbound;
  for (const ListenerConfig& listener : config.listeners) {
    for (const RouteConfig& route : listener.routes) {
      for (const BackendRef& backend : route.backends) {
        (listener.outbound ? outbound : inbound).insert(backend.upstream);
      }
    }
  }
  std::erase_if(outbound, [&](std::string_view name) { return inbound.contains(name); });
  return outbound;
}

std::optional<Confinement> ConfinementOf(const std::string& url, const UpstreamConfig& config) {
  const auto found = config.confinements.find(url);
  return found != config.confinements.end() ? std::optional(found->second) : std::nullopt;
}

absl::StatusOr<std::vector<Address>> Resolve(const upstream::Origin& origin) {
  const upstream::Destination& destination = origin.destination();
  absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(destination.url.address);
  if (!addresses.ok() || !origin.confinement()) return addresses;
  const absl::Status status = origin.confinement()->Filter(*addresses);
  if (!status.ok()) return Within("endpoint", destination.text, status);
  return addresses;
}

// What `previous` called the listener. One that is renamed has the same address.
const std::string& FormerName(const ListenerConfig& listener, const ProxyConfig& config,
                              const Snapshot& previous) {
  const std::string* former = &listener.name;
  if (listener.address.ends_with(":0")) return *former;
  for (const Snapshot::Listener& old : previous.listeners) {
    if (old.identity->name == listener.name) return listener.name;
    const bool same_place = old.identity->address == listener.address ||
                            old.identity->bound.ToString() == listener.address;
    if (same_place &&
        std::ranges::count(config.listeners, old.identity->name, &ListenerConfig::name) == 0) {
      former = &old.identity->name;
    }
  }
  return *former;
}

class Builder {
 public:
  Builder(const Snapshot& previous, size_t workers) : previous_(previous), workers_(workers) {}

  absl::Status AddUpstream(const UpstreamConfig& config, bool outbound,
                           const Snapshot::Upstream* old) {
    Snapshot::Upstream upstream = {.name = config.name,
                                   .policy = config.policy,
                                   .outbound = outbound,
                                   .stats = StatsOf<upstream::ClusterStats>(old)};
    // An unchanged origin stays the same object, and so keeps its pools and its health.
    std::multimap<std::string_view, std::shared_ptr<upstream::Origin>> unclaimed;
    if (old != nullptr) {
      for (const auto& origin : old->origins) unclaimed.emplace(origin->destination().text, origin);
    }
    for (const std::string& url : config.endpoints) {
      absl::StatusOr<upstream::Destination> destination = MakeDestination(url, config);
      if (!destination.ok()) return destination.status();
      const std::optional<Confinement> confinement = ConfinementOf(url, config);
      const auto kept = unclaimed.extract(url);
      if (kept && kept.mapped()->destination().tls == destination->tls &&
          kept.mapped()->destination().server_name == destination->server_name &&
          kept.mapped()->confinement() == confinement) {
        // A name that only the application called has not had to resolve so far.
        if (old->outbound && !outbound) {
          const auto addresses = Resolve(*kept.mapped());
          if (!addresses.ok()) return addresses.status();
        }
        upstream.origins.push_back(kept.mapped());
        continue;
      }
      absl::Status status = AddOrigin(*std::move(destination), confinement, upstream);
      if (!status.ok()) return status;
    }
    next_.upstreams.push_back(std::move(upstream));
    return absl::OkStatus();
  }

  absl::Status AddListener(const ListenerConfig& config, const Snapshot::Listener* old,
                           const ProxyConfig& whole) {
    absl::StatusOr<AddressText> address = AddressText::Parse(config.address);
    if (!address.ok()) return address.status();
    const bool same = old != nullptr && old->identity->address == config.address &&
                      old->identity->outbound() == config.outbound &&
                      old->identity->tcp == config.tcp;
    Snapshot::Listener listener = {
        .identity = same ? old->identity
                         : std::shared_ptr<ListenerIdentity>(new ListenerIdentity{
                               config.name, config.address,
                               config.outbound ? pipeline::NewPseudonym() : "", config.tcp}),
        .address = *std::move(address),
        .allowed_peers = config.allowed_peers,
        .index = std::make_shared<const RouteIndex>(config.routes),
        .stats = StatsOf<pipeline::ListenerStats>(old)};
    if (config.tls) {
      auto tls =
          next_.server_credentials.Add(config.name, *config.tls, previous_.server_credentials,
                                       FormerName(config, whole, previous_));
      if (!tls.ok()) return tls.status();
      listener.tls = *std::move(tls);
    }
    std::map<std::string_view, const Snapshot::Route*> old_routes;
    if (old != nullptr) {
      for (const Snapshot::Route& route : old->routes) old_routes[route.config.name] = &route;
    }
    for (const RouteConfig& route : listener.index->routes()) {
      const Snapshot::Route* before = old_routes[route.name];
      // A directory that goes missing later must not block every other change.
      if (route.files && (before == nullptr || before->config.files != route.files)) {
        const absl::Status status = files::CheckDirectory(*route.files);
        if (!status.ok()) return Within("route", route.name, status);
      }
      listener.routes.push_back({route, StatsOf<pipeline::RouteStats>(before)});
    }
    next_.listeners.push_back(std::move(listener));
    return absl::OkStatus();
  }

  std::shared_ptr<const Snapshot> Finish(const ProxyConfig& config) {
    next_.version = config.version;
    next_.options = config.options;
    next_.server_credentials.KeepRemnantsOf(previous_.server_credentials);
    next_.client_credentials.KeepRemnantsOf(previous_.client_credentials);
    return std::make_shared<const Snapshot>(std::move(next_));
  }

 private:
  template <typename Stats, typename Owner>
  PerWorker<Stats> StatsOf(const Owner* old) const {
    if (old != nullptr) return old->stats;
    PerWorker<Stats> stats(workers_);
    std::ranges::generate(stats, [] { return std::make_shared<Stats>(); });
    return stats;
  }

  absl::StatusOr<upstream::Destination> MakeDestination(const std::string& text,
                                                        const UpstreamConfig& config) {
    absl::StatusOr<EndpointUrl> url = EndpointUrl::Parse(text);
    if (!url.ok()) return url.status();
    upstream::Destination destination = {.text = text, .url = *std::move(url)};
    if (destination.url.scheme == EndpointUrl::Scheme::kHttps) {
      auto tls = next_.client_credentials.Add(config.name, config.tls, previous_.client_credentials,
                                              config.name);
      if (!tls.ok()) return tls.status();
      destination.tls = *std::move(tls);
      destination.server_name =
          config.server_name.empty() ? destination.url.address.host : config.server_name;
    }
    return destination;
  }

  absl::Status AddOrigin(upstream::Destination destination,
                         const std::optional<Confinement>& confinement,
                         Snapshot::Upstream& to) const {
    upstream::Origin& origin = *to.origins.emplace_back(
        std::make_shared<upstream::Origin>(std::move(destination), workers_, confinement));
    // What the application calls may not be up yet, and must not keep the application from
    // starting.
    if (to.outbound && origin.follows_dns()) return absl::OkStatus();
    const auto addresses = Resolve(origin);
    if (!addresses.ok()) return addresses.status();
    using Check = upstream::Endpoint::Check;
    origin.Update(*addresses, to.policy.health_check ? Check::kAwaited : Check::kPassing);
    return absl::OkStatus();
  }

  const Snapshot& previous_;
  const size_t workers_;
  Snapshot next_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Snapshot>> Snapshot::Build(const ProxyConfig& config,
                                                                const Snapshot& previous,
                                                                size_t workers) {
  Builder builder(previous, workers);
  const std::set<std::string_view> outbound = OutboundUpstreams(config);
  auto old_upstreams =
      ByName(previous.upstreams, [](const Upstream& u) -> auto& { return u.name; });
  auto old_listeners =
      ByName(previous.listeners, [](const Listener& l) -> auto& { return l.identity->name; });
  for (const UpstreamConfig& upstream : config.upstreams) {
    const absl::Status status = builder.AddUpstream(upstream, outbound.contains(upstream.name),
                                                    old_upstreams[upstream.name]);
    if (!status.ok()) return Within("upstream", upstream.name, status);
  }
  for (const ListenerConfig& listener : config.listeners) {
    const absl::Status status = builder.AddListener(listener, old_listeners[listener.name], config);
    if (!status.ok()) return Within("listener", listener.name, status);
  }
  return builder.Finish(config);
}

std::vector<tls::Credentials*> Snapshot::credentials() const {
  std::vector<tls::Credentials*> all;
  server_credentials.AppendTo(all);
  client_credentials.AppendTo(all);
  return all;
}

std::vector<EndpointInfo> Snapshot::Endpoints() const {
  std::vector<EndpointInfo> all;
  for (const Upstream& upstream : upstreams) {
    for (const auto& origin : upstream.origins) {
      const upstream::Origin::State state = origin->state();
      if (state.endpoints.empty()) {
        all.push_back({.upstream = upstream.name,
                       .url = origin->destination().text,
                       .health = "unresolved",
                       .last_error = state.error});
      }
      for (const auto& endpoint : state.endpoints) {
        EndpointInfo& info = all.emplace_back(endpoint->Describe());
        info.upstream = upstream.name;
        if (!state.error.empty()) info.last_error = state.error;
      }
    }
  }
  return all;
}

}  // namespace outrider
