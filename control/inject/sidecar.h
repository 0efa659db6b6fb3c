// The sidecar's container, and all that goes into a pod with it.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "control/inject/workload.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Adds the sidecar that `workload.after` describes to the workload's pod. `former` is the container
// that RemoveSidecar returned, or null. The user's changes to that container are kept, except in
// what the settings decide.
absl::Status AddSidecar(Workload& workload, const std::string& image, const yaml::Node& former,
                        Notes& notes);

// Undoes AddSidecar, and returns the sidecar's container.
yaml::Node RemoveSidecar(const Injection& injection, yaml::Node& pod);

}  // namespace outrider::inject
