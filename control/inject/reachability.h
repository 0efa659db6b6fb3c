// Whether the network lets the sidecar do what it was asked to do. A fault that this injection
// would bring is an error. One that the workload has already is a warning, so that it can be
// upgraded.
#pragma once

#include "absl/status/status.h"
#include "control/inject/network_policies.h"

namespace outrider {

// Mutual TLS is no guard while callers can go to the application's own port.
absl::Status CheckNoWayAround(const Workload& workload, const NetworkPolicies& policies,
                              Notes& notes);

// A sidecar that cannot reach its controller is never ready.
absl::Status CheckWayToController(const Workload& workload, const NetworkPolicies& policies,
                                  Notes& notes);

}  // namespace outrider
