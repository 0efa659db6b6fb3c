#include "proxy/server/snapshot.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace outrider {
namespace {

absl::Status Within(const char* kind, const std::string& name, const absl::Status& status) {
  return {status.code(), absl::StrCat(kind, " \"", name, "\": ", status.message())};
}

template <typename Item, typename Name>
const Item* FindByName(const std::vector<Item>& items, const std::string& name, Name name_of) {
  const auto found = std::ranges::find(items, name, name_of);
  return found == items.end() ? nullptr : &*found;
}

class Builder {
 public:
  Builder(const Snapshot& previous, size_t workers) : previous_(previous), workers_(workers) {}

  absl::Status AddUpstream(const UpstreamConfig& config) {
    const auto* old = FindByName(previous_.upstreams, config.name, &Snapshot::Upstream::name);
    Snapshot::Upstream upstream = {.name = config.name,
                                   .stats = StatsOf<upstream::ClusterStats>(old)};
    for (const std::string& url : config.endpoints) {
      auto endpoint = MakeEndpoint(url, config);
      if (!endpoint.ok()) return endpoint.status();
      upstream.endpoints.push_back(*std::move(endpoint));
    }
    next_.upstreams.push_back(std::move(upstream));
    return absl::OkStatus();
  }

  absl::Status AddListener(const ListenerConfig& config) {
    const auto* old = FindByName(previous_.listeners, config.name,
                                 [](const Snapshot::Listener& l) { return l.identity->name; });
    absl::StatusOr<AddressText> address = AddressText::Parse(config.address);
    if (!address.ok()) return address.status();
    Snapshot::Listener listener = {
        .identity = old != nullptr && old->identity->address == config.address
                        ? old->identity
                        : std::shared_ptr<ListenerIdentity>(
                              new ListenerIdentity{config.name, config.address}),
        .address = *std::move(address),
        .stats = StatsOf<ListenerStats>(old)};
    if (config.tls) {
      auto tls = Load(*config.tls, previous_.server_credentials, next_.server_credentials);
      if (!tls.ok()) return tls.status();
      listener.tls = *std::move(tls);
    }
    std::map<std::string_view, const Snapshot::Route*> old_routes;
    if (old != nullptr) {
      for (const Snapshot::Route& route : old->routes) old_routes[route.config.name] = &route;
    }
    for (const RouteConfig& route : config.routes) {
      listener.routes.push_back({route, StatsOf<RouteStats>(old_routes[route.name])});
    }
    next_.listeners.push_back(std::move(listener));
    return absl::OkStatus();
  }

  std::shared_ptr<const Snapshot> Finish(const ProxyConfig& config) {
    next_.version = config.version;
    next_.options = config.options;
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

  // Equal settings share one object, and with it session tickets and the last good files.
  template <typename Credentials, typename Settings>
  static absl::StatusOr<std::shared_ptr<Credentials>> Load(
      const Settings& settings, const std::vector<std::shared_ptr<Credentials>>& previous,
      std::vector<std::shared_ptr<Credentials>>& next) {
    const auto same = [&](const auto& credentials) { return credentials->settings() == settings; };
    if (const auto found = std::ranges::find_if(next, same); found != next.end()) return *found;
    if (const auto found = std::ranges::find_if(previous, same); found != previous.end()) {
      return next.emplace_back(*found);
    }
    absl::StatusOr<std::shared_ptr<Credentials>> loaded = Credentials::Load(settings);
    if (loaded.ok()) next.push_back(*loaded);
    return loaded;
  }

  // An unchanged endpoint stays the same object, by which the workers find its pool.
  absl::StatusOr<std::shared_ptr<const upstream::Endpoint>> MakeEndpoint(
      const std::string& text, const UpstreamConfig& config) {
    absl::StatusOr<EndpointUrl> url = EndpointUrl::Parse(text);
    if (!url.ok()) return url.status();
    upstream::Endpoint endpoint = {.name = text, .url = *std::move(url)};
    if (endpoint.url.scheme == EndpointUrl::Scheme::kHttps) {
      auto tls = Load(config.tls, previous_.client_credentials, next_.client_credentials);
      if (!tls.ok()) return tls.status();
      endpoint.tls = *std::move(tls);
      endpoint.server_name =
          config.server_name.empty() ? endpoint.url.address.host : config.server_name;
    }
    for (const Snapshot::Upstream& upstream : previous_.upstreams) {
      for (const auto& old : upstream.endpoints) {
        if (old->name == text && old->tls == endpoint.tls &&
            old->server_name == endpoint.server_name) {
          return old;
        }
      }
    }
    absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(endpoint.url.address);
    if (!addresses.ok()) return addresses.status();
    endpoint.addresses = *std::move(addresses);
    return std::make_shared<const upstream::Endpoint>(std::move(endpoint));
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
  for (const UpstreamConfig& upstream : config.upstreams) {
    const absl::Status status = builder.AddUpstream(upstream);
    if (!status.ok()) return Within("upstream", upstream.name, status);
  }
  for (const ListenerConfig& listener : config.listeners) {
    const absl::Status status = builder.AddListener(listener);
    if (!status.ok()) return Within("listener", listener.name, status);
  }
  return builder.Finish(config);
}

std::vector<tls::Credentials*> Snapshot::credentials() const {
  std::vector<tls::Credentials*> all;
  for (const auto& credentials : server_credentials) all.push_back(credentials.get());
  for (const auto& credentials : client_credentials) all.push_back(credentials.get());
  return all;
}

}  // namespace outrider
