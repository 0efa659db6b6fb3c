#include "cli/config_flags.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "control/config/option.h"
#include "control/config/validate.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

constexpr char kDefaultAddress[] = ":7680";
constexpr char kUpstreamName[] = "app";

// Which flags give the values under each path. The first that fits applies.
constexpr std::array<std::pair<const char*, const char*>, 9> kFlagsByPath = {{
    {"listeners.http.", "--listen"},
    {"listeners.https.address", "--listen-tls"},
    {"listeners.https.tls.client_ca", "--tls-client-ca"},
    {"listeners.https.tls", "--tls-cert and --tls-key"},
    {"upstreams.app.endpoints", "--upstream"},
    {"upstreams.app.tls.ca", "--upstream-ca"},
    {"upstreams.app.tls.server_name", "--upstream-server-name"},
    {"upstreams.app.tls.client_certificate", "--upstream-cert and --upstream-key"},
    {"upstreams.app.tls", "--upstream-ca, --upstream-cert or --upstream-server-name"},
}};

absl::Status NameFlag(const absl::Status& status) {
  const absl::string_view message = status.message();
  const auto fits = [&](const auto& entry) { return absl::StartsWith(message, entry.first); };
  const auto* found = std::ranges::find_if(kFlagsByPath, fits);
  if (found == kFlagsByPath.end()) return status;
  return Invalid(found->second, message.substr(message.find(": ")));
}

template <typename Entries>
const typename Entries::value_type* Named(const Entries& entries, absl::string_view name) {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const auto& entry) { return entry.name() == name; });
  return found == entries.end() ? nullptr : &*found;
}

bool RoutesTo(const v1::Config& config, absl::string_view upstream) {
  for (const v1::Listener& listener : config.listeners()) {
    for (const v1::Route& route : listener.routes()) {
      if (route.upstream() == upstream) return true;
    }
  }
  return false;
}

void AddUpstream(const ConfigFlags& flags, v1::Config& layer) {
  v1::UpstreamTls tls;
  if (!flags.upstream_ca.empty()) tls.set_ca(flags.upstream_ca);
  if (!flags.upstream_server_name.empty()) tls.set_server_name(flags.upstream_server_name);
  if (!flags.upstream_cert.empty() || !flags.upstream_key.empty()) {
    tls.mutable_client_certificate()->set_certificate(flags.upstream_cert);
    tls.mutable_client_certificate()->set_key(flags.upstream_key);
  }
  if (flags.upstreams.empty() && tls.ByteSizeLong() == 0) return;
  v1::Upstream& upstream = *layer.add_upstreams();
  upstream.set_name(kUpstreamName);
  upstream.mutable_endpoints()->Add(flags.upstreams.begin(), flags.upstreams.end());
  if (tls.ByteSizeLong() > 0) *upstream.mutable_tls() = tls;
}

// It gets a route for everything, unless the file has routes for a listener of this name.
v1::Listener& AddListener(const char* name, const std::string& address, const v1::Config& file,
                          v1::Config& layer) {
  v1::Listener& listener = *layer.add_listeners();
  listener.set_name(name);
  listener.set_address(address);
  const v1::Listener* below = Named(file.listeners(), name);
  if (below == nullptr || below->routes().empty()) {
    v1::Route& route = *listener.add_routes();
    route.set_name("default");
    const bool files_only_one = layer.upstreams().empty() && file.upstreams_size() == 1;
    route.set_upstream(files_only_one ? file.upstreams(0).name() : kUpstreamName);
  }
  return listener;
}

absl::Status AddTlsListener(const ConfigFlags& flags, const v1::Config& file, v1::Config& layer) {
  if (flags.listen_tls.empty()) {
    const bool unused =
        flags.tls_certs.empty() && flags.tls_keys.empty() && flags.tls_client_ca.empty();
    return unused ? absl::OkStatus()
                  : Invalid("--tls-cert, --tls-key and --tls-client-ca need --listen-tls ADDR");
  }
  if (flags.tls_certs.empty() || flags.tls_certs.size() != flags.tls_keys.size()) {
    return Invalid(
        "--listen-tls needs --tls-cert FILE and --tls-key FILE, as many of one as of the other");
  }
  v1::ListenerTls& tls = *AddListener("https", flags.listen_tls, file, layer).mutable_tls();
  for (size_t i = 0; i < flags.tls_certs.size(); ++i) {
    v1::KeyPair& pair = *tls.add_certificates();
    pair.set_certificate(flags.tls_certs[i]);
    pair.set_key(flags.tls_keys[i]);
  }
  if (!flags.tls_client_ca.empty()) tls.set_client_ca(flags.tls_client_ca);
  return absl::OkStatus();
}

}  // namespace

void ConfigFlags::AddTo(Command& command) {
  command.AddFlag("--listen ADDR", "Clear listener (:7680 if there is no listener)", listen);
  command.AddFlag("--listen-tls ADDR", "TLS listener", listen_tls);
  command.AddFlag("--tls-cert FILE", "Its certificate chain; repeat to choose by SNI", tls_certs);
  command.AddFlag("--tls-key FILE", "The key of each --tls-cert, in order", tls_keys);
  command.AddFlag("--tls-client-ca FILE", "Require client certificates from this CA",
                  tls_client_ca);
  command.AddFlag("--upstream URL", "http://, h2c://, https:// or unix:PATH; repeat to balance",
                  upstreams);
  command.AddFlag("--upstream-ca FILE", "CA to trust in place of the system's", upstream_ca);
  command.AddFlag("--upstream-cert FILE", "Client certificate for the upstream", upstream_cert);
  command.AddFlag("--upstream-key FILE", "Its key", upstream_key);
  command.AddFlag("--upstream-server-name NAME", "Name to verify in place of the URL's host",
                  upstream_server_name);
  command.AddFlag("--set NAME=VALUE", "Set an option; repeatable", assignments);
}

absl::StatusOr<v1::Config> ConfigFlags::ToLayer(const v1::Config& file) const {
  v1::Config layer;
  for (const std::string& assignment : assignments) {
    const absl::Status status = Assign(assignment, *layer.mutable_options()).status();
    if (!status.ok()) return About("--set", status);
  }
  AddUpstream(*this, layer);
  const bool has_upstream = !upstreams.empty() || !file.upstreams().empty();
  if (!listen.empty()) {
    AddListener("http", listen, file, layer);
  } else if (listen_tls.empty() && file.listeners().empty() && has_upstream) {
    AddListener("http", kDefaultAddress, file, layer);
  }
  if (absl::Status status = AddTlsListener(*this, file, layer); !status.ok()) return status;
  if (absl::Status status = ValidateLayer(layer); !status.ok()) return NameFlag(status);

  const bool has_app = !upstreams.empty() || Named(file.upstreams(), kUpstreamName) != nullptr;
  if (!has_app && (RoutesTo(layer, kUpstreamName) || !layer.upstreams().empty())) {
    return Invalid(
        "pass --upstream URL to say where requests go, such as --upstream http://127.0.0.1:8080",
        has_upstream ? ", or give the config file listeners with routes" : "");
  }
  if (!upstreams.empty() && !RoutesTo(layer, kUpstreamName) && !RoutesTo(file, kUpstreamName) &&
      Named(file.upstreams(), kUpstreamName) == nullptr) {
    return Invalid(
        "--upstream would have no effect: it defines the upstream \"app\", and no route in the "
        "config file uses that");
  }
  return layer;
}

}  // namespace outrider
