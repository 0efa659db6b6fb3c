#pragma once

#include <optional>

#include "proxy/http/failure.h"
#include "proxy/route/route_table.h"
#include "proxy/tls/session.h"

namespace outrider {

// Who may call. Each of these returns why the client of `tls`, which is null for a clear
// connection, may not.

// Whatever it asks for.
std::optional<Failure> CheckCaller(const RouteTable& routes, const tls::Session* tls);
std::optional<Failure> CheckCaller(const RouteConfig& route, const tls::Session* tls);

// For a request or a tunnel that an earlier table let in, by the route that has `stats`. A route
// keeps those for as long as it keeps its name.
std::optional<Failure> RecheckCaller(const RouteTable& routes, const RouteStats* stats,
                                     const tls::Session* tls);

}  // namespace outrider
