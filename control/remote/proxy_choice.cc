#include "control/remote/proxy_choice.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "control/config/wording.h"

namespace outrider::remote {
namespace {

// `rule` is `*`, a network, or an address or a domain with perhaps a port. A domain covers those
// below it, and also itself unless it begins with a dot.
bool Exempts(absl::string_view rule, const AddressText& server) {
  if (rule == "*") return true;
  const std::optional<Ip> ip = Ip::Parse(server.host);
  if (const std::optional<Network> network = Network::Parse(std::string(rule))) {
    return ip && network->Contains(*ip);
  }
  absl::ConsumeSuffix(&rule, absl::StrCat(":", server.port));
  if (ip) return Ip::Parse(std::string(absl::StripSuffix(absl::StripPrefix(rule, "["), "]"))) == ip;
  absl::ConsumePrefix(&rule, "*");
  return absl::StartsWith(rule, ".")
             ? absl::EndsWithIgnoreCase(server.host, rule)
             : absl::EndsWithIgnoreCase("." + server.host, absl::StrCat(".", rule));
}

}  // namespace

absl::StatusOr<std::optional<kube::ForwardProxy>> ProxyEnvironment::ProxyFor(
    const AddressText& server) const {
  if (https_proxy.empty()) return std::nullopt;
  for (const absl::string_view rule : absl::StrSplit(no_proxy, ',', absl::SkipWhitespace())) {
    if (Exempts(absl::StripAsciiWhitespace(rule), server)) return std::nullopt;
  }
  if (IsLocalhost(server.host) || Exempts("127.0.0.0/8", server) || Exempts("::1", server)) {
    return std::nullopt;
  }
  absl::StatusOr<kube::ForwardProxy> proxy = kube::ForwardProxy::Parse(https_proxy);
  if (!proxy.ok()) return config::About("$HTTPS_PROXY", proxy.status());
  return *std::move(proxy);
}

}  // namespace outrider::remote
