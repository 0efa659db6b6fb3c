// The sidecar's CPU and memory requests and limits.
#pragma once

#include "control/yaml/node.h"

namespace outrider::inject {

// Gives the `sidecar` the requests and limits that leave its pod valid, and Guaranteed if it is so.
// Those that the user gave it stay. `spec` is the pod's, without the sidecar.
void FitResources(const yaml::Node& spec, yaml::Node& sidecar);

}  // namespace outrider::inject
