#pragma once

#include <string>

#include "proxy/config/route_config.h"
#include "proxy/http/head.h"

namespace outrider::pipeline {

// The target of `request`, which `route` matched, with its path changed and its query kept.
std::string ModifyTarget(const PathModifier& modifier, const RouteConfig& route,
                         const Head& request);

}  // namespace outrider::pipeline
