// Checks that NetworkPolicies let the sidecar do what it was asked to do. A fault that this
// injection would cause is an error. One that the workload has already is only a warning, so that
// the workload can still be upgraded.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/inject/network_policies.h"
#include "proxy/config/address.h"

namespace outrider::inject {

// With mutual TLS, checks that callers cannot skip the proxy and reach the application's own port.
absl::Status CheckNoWayAround(const Workload& workload, const NetworkPolicies& policies,
                              Notes& notes);

struct EgressFault {
  const yaml::Node* policy;  // One that limits the pod's egress.
  std::string missing_rule;
};

// What surely keeps a sidecar in the namespace `own` from its controller, if anything does.
// `covering` are the NetworkPolicies that select its pod.
std::optional<EgressFault> FindEgressFault(std::vector<const yaml::Node*> covering,
                                           const AddressText& controller, const std::string& own);

// Checks that the sidecar may reach its controller, without which it is never ready.
absl::Status CheckWayToController(const Workload& workload, const NetworkPolicies& policies,
                                  Notes& notes);

}  // namespace outrider::inject
