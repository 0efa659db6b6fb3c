// The responses that need no application.
#pragma once

#include <string_view>

#include "proxy/config/route_config.h"
#include "proxy/http/head.h"
#include "proxy/pipeline/reply.h"

namespace outrider::pipeline {

// For a route that redirects. `request` names a host, or else the route does.
Reply RedirectFor(const RouteConfig& route, const Head& request, bool tls);

Reply ReplyFor(const DirectResponse& response);

// For an OPTIONS or a TRACE whose Max-Forwards lets it go no further. `target` is as it came.
Reply ReplyAsLastHop(std::string_view method, std::string_view target);

}  // namespace outrider::pipeline
