// Checks that NetworkPolicies let the sidecar do what it was asked to do. A fault that this
// injection would cause is an error. One that the workload has already is only a warning, so that
// the workload can still be upgraded.
#pragma once

#include "absl/status/status.h"
#include "control/inject/network_policies.h"

namespace outrider::inject {

// With mutual TLS, checks that callers cannot skip the proxy and reach the application's own port.
absl::Status CheckNoWayAround(const Workload& workload, const NetworkPolicies& policies,
                              Notes& notes);

// Checks that the sidecar may reach its controller, without which it is never ready.
absl::Status CheckWayToController(const Workload& workload, const NetworkPolicies& policies,
                                  Notes& notes);

}  // namespace outrider::inject
