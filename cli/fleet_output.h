// The fleet's state as text for people.
#pragma once

#include <string>

#include "api/fleet.pb.h"
#include "control/controller/rollout/policy_set.h"

namespace outrider {

// `web-1 (4f0c…)`: sidecars on one host share a name.
std::string SidecarName(const v1::Sidecar& sidecar);

std::string Describe(const v1::ListSidecarsResponse& list);
std::string Describe(const v1::ListPoliciesResponse& list);
std::string DescribeHistory(const v1::ListPoliciesResponse& list);

// One line, which changes as the rollout does.
std::string DescribeProgress(const v1::Policy& policy);

// A line for each value that goes or comes. `before` may be null.
std::string DescribeEdit(const v1::PolicySpec* before, const v1::PolicySpec& after);

// What the sidecar gets of `policies`, which are its namespace's, and why.
std::string Explain(const v1::Sidecar& sidecar, const rollout::PolicySet& policies);

}  // namespace outrider
