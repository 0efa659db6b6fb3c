// How long a meshed pod drains.
#pragma once

#include "absl/status/statusor.h"
#include "control/inject/drain_timeouts.h"
#include "control/inject/injection.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// The seconds by which a pod's grace period has been lengthened.
inline constexpr char kAddedGraceAnnotation[] = "outrider.internal/added-grace";

// The sidecar's drain options, or none if the pod is not to drain. Lengthens the grace period if
// the pod's own preStop hooks would not fit into it together with the drain.
absl::StatusOr<Assignments> PlanDrain(yaml::Node& pod, Notes& notes);

void RestoreGrace(yaml::Node& pod);

}  // namespace outrider::inject
