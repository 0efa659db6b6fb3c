// Makes a Service whose `targetPort` is a number lead to the proxy, and back.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "control/inject/workload_index.h"

namespace outrider {

// The workloads that a Service selects. Each of them learns of it.
std::vector<Workload*> Connect(const Yaml& service, const WorkloadIndex& index);

// A port's name stands for the proxy pod by pod, so the Service goes by that where there is one.
// A number holds for old and new pods alike, so it moves to the proxy's only once no pod is known
// to lack the sidecar. In a `first_step`, nothing moves to the proxy.
absl::Status RetargetService(const std::vector<Workload*>& selected, bool first_step, Yaml& service,
                             Notes& notes);

}  // namespace outrider
