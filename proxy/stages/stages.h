#pragma once

#include <memory>
#include <vector>

#include "proxy/config/route_config.h"
#include "proxy/pipeline/stage.h"

namespace outrider::stages {

// One worker's stages for `route`, which outlives them: those that it uses, in their fixed order.
std::vector<std::unique_ptr<pipeline::Stage>> StagesOf(const RouteConfig& route);

}  // namespace outrider::stages
