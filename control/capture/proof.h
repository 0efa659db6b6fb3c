// How a sidecar finds out, with no privilege, whether its pod is captured.
#pragma once

#include "absl/status/status.h"
#include "control/capture/plan.h"

namespace outrider::capture {

// Makes a connection that arrives only if the rules are in place. NotFound means that they are not.
// Any other error says nothing about them.
absl::Status ProveCapture(const Plan& plan);

}  // namespace outrider::capture
