// The sidecar's CPU and memory requests and limits.
#pragma once

#include <array>

#include "absl/status/status.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Gives the `sidecar` the requests and limits that leave its pod valid, and Guaranteed if it is so.
// Those that the user gave it stay. `spec` is the pod's, without the sidecar.
void FitResources(const yaml::Node& spec, yaml::Node& sidecar);

// For an init container that follows the `sidecar`. Kubernetes reserves for a pod the larger of
// what that and the application's containers ask, so these are the sidecar's figures or else the
// largest container's, whichever add nothing. Either keep the pod's QoS class, and pass its
// LimitRange.
yaml::Node ResourcesAfterSidecar(const yaml::Node& spec, const yaml::Node& sidecar);

// The pod's annotations that set them. Each holds a quantity, or `none`.
inline constexpr auto kResourceAnnotations = std::to_array<const char*>(
    {"outrider.internal/cpu-request", "outrider.internal/cpu-limit",
     "outrider.internal/memory-request", "outrider.internal/memory-limit"});

// Applies those. A figure that is not annotated gives way to one that is.
absl::Status SetAnnotatedResources(const yaml::Node& annotations, yaml::Node& sidecar);

}  // namespace outrider::inject
