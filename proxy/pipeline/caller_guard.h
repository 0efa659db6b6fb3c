// Who may call. Each function returns why `caller` may not. That is null for a client that has
// shown no certificate.
#pragma once

#include <optional>

#include "proxy/http/failure.h"
#include "proxy/pipeline/route_table.h"
#include "proxy/tls/peer_identity.h"

namespace outrider::pipeline {

// By the listener's rules, whatever it asks for.
std::optional<Failure> CheckCaller(const RouteTable& routes, const tls::PeerIdentity* caller);
std::optional<Failure> CheckCaller(const RouteConfig& route, const tls::PeerIdentity* caller);

// Both of those, for a flow or a tunnel that an earlier table let in by the route that has `stats`.
// A route keeps its stats for as long as it keeps its name.
std::optional<Failure> CheckCallerAgain(const RouteTable& routes, const RouteStats* stats,
                                        const tls::PeerIdentity* caller);

}  // namespace outrider::pipeline
