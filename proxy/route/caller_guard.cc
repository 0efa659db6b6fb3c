#include "proxy/route/caller_guard.h"

#include <string_view>

#include "proxy/tls/peer_names.h"

namespace outrider {
namespace {

std::string_view IdentityOf(const tls::Session* tls) {
  return tls != nullptr ? tls->client_identity() : "";
}

Failure Denial(std::string_view detail) { return {ErrorType::kHttpRequestDenied, 403, detail}; }

}  // namespace

std::optional<Failure> CheckCaller(const RouteTable& routes, const tls::Session* tls) {
  const bool listed = !routes.allowed_peers.empty();
  if (!listed && !routes.requires_certificate) return std::nullopt;
  // A name from when the listener still had a CA is no longer checked against any.
  const std::string_view identity = routes.requires_certificate ? IdentityOf(tls) : "";
  if (identity.empty()) return Denial("the listener takes only clients that show a certificate");
  if (!listed || tls::AllowsClient(routes.allowed_peers, identity)) return std::nullopt;
  return Denial("the client's certificate has none of the listener's allowed_peers");
}

std::optional<Failure> CheckCaller(const RouteConfig& route, const tls::Session* tls) {
  if (route.allowed_peers.empty() || tls::AllowsClient(route.allowed_peers, IdentityOf(tls))) {
    return std::nullopt;
  }
  return Denial("the client's certificate has none of the route's allowed_peers");
}

std::optional<Failure> RecheckCaller(const RouteTable& routes, const RouteStats* stats,
                                     const tls::Session* tls) {
  if (const std::optional<Failure> refusal = CheckCaller(routes, tls)) return refusal;
  const auto guarded = routes.guarded_routes.find(stats);
  return guarded != routes.guarded_routes.end() ? CheckCaller(*guarded->second, tls) : std::nullopt;
}

}  // namespace outrider
