// Decides what is captured in a meshed pod, and which ports and user ID its sidecar has.
#pragma once

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "control/capture/plan.h"
#include "control/yaml/node.h"

namespace outrider::inject {

inline constexpr auto kSkipAnnotations = std::to_array<const char*>(
    {"outrider.internal/skip-inbound-ports", "outrider.internal/skip-outbound-ports",
     "outrider.internal/skip-outbound-networks"});

struct PodPlan {
  capture::Plan capture;
  uint16_t admin_port = 7690;
};

// Avoids the ports and user IDs that the containers of `pod`, which has no sidecar, declare.
absl::StatusOr<PodPlan> PlanCapture(const yaml::Node& pod);

}  // namespace outrider::inject
