// What a route's filters do to a head.
#pragma once

#include <string>
#include <string_view>

#include "proxy/http/head.h"
#include "proxy/route/route_config.h"

namespace outrider {

// An authority without its port.
std::string_view HostOf(std::string_view authority);

void ModifyFields(const HeaderModifier& modifier, Head& head);

// Gives a request the host, path and fields that its route asks for.
void Rewrite(const RouteConfig& route, Head& request);

// Where a route that redirects sends `request`, which came by `scheme`.
std::string LocationOf(const RouteConfig& route, const Head& request, std::string_view scheme);

// The target of `request`, which `route` matched, with its path changed and its query kept.
std::string ModifyTarget(const PathModifier& modifier, const RouteConfig& route,
                         const Head& request);

}  // namespace outrider
