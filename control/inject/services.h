// Makes a Service whose `targetPort` is a number lead to the proxy, and back.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "control/inject/workload_index.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Returns the workloads that a Service selects, and adds the Service to the `services` of each.
std::vector<Workload*> Connect(const yaml::Node& service, const WorkloadIndex& index);

// Edits the Service's `targetPort`s. It prefers a port's name, which each pod resolves for itself.
// A number holds for old and new pods alike, so it moves to the proxy's only once no pod is known
// to lack the sidecar. In a `first_step`, nothing moves to the proxy.
absl::Status RetargetService(const std::vector<Workload*>& selected, bool first_step,
                             yaml::Node& service, Notes& notes);

}  // namespace outrider::inject
