// The probes and hooks of a meshed pod's containers. The kubelet's connections are captured like
// any client's, so it asks the sidecar's admin port, and the sidecar makes the declared call.
#pragma once

#include "absl/status/status.h"
#include "control/inject/capture_plan.h"
#include "control/inject/injection.h"
#include "control/yaml/node.h"
#include "proxy/config/kubelet_calls.h"

namespace outrider::inject {

// The volume in which the sidecar puts the program that makes an exec hook wait for the drain.
inline constexpr char kHookVolume[] = "outrider-hook";

// Rewrites the handlers in `spec`, which has no sidecar, and adds what they declared to `calls`.
// If the pod `drains`, every preStop hook first waits for that, and each application has one.
absl::Status RerouteHandlers(const PodPlan& plan, bool drains, yaml::Node& spec,
                             KubeletCalls& calls, Notes& notes);

// Undoes that, except that ports stay numbers and the mounts of kHookVolume stay.
void RestoreHandlers(int64_t admin_port, const KubeletCalls& calls, yaml::Node& spec);

}  // namespace outrider::inject
