// How a starting sidecar and the init container that captures its pod wait for each other.
//
// The kubelet takes a second to notice each step of a pod's start. So the sidecar comes first, and
// the init container holds the pod back until it is ready, which saves the step of a startup probe.
// Both functions take over SIGTERM and SIGINT, and return Cancelled at either.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "control/capture/plan.h"

namespace outrider::capture {

// As ProveCapture, but gives the rules some time to come.
absl::Status AwaitCapture(const Plan& plan);

// Returns once /readyz at this port of loopback passes. Meanwhile it logs why that does not.
absl::Status AwaitSidecar(uint16_t admin_port);

}  // namespace outrider::capture
