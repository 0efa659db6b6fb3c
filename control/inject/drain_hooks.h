// The application's preStop hooks and its grace period, in a pod whose ports are handed over.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/inject/workload.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Makes the application's containers wait for the drain, and lengthens the grace period by
// `--lb-delay`. Returns the sidecar's options as NAME=VALUE, the user's among them.
absl::StatusOr<std::vector<std::string>> AddDrain(Workload& workload, Notes& notes);

// Undoes AddDrain, except for hooks and grace periods that the user has changed since.
void RemoveDrain(const Injection& injection, yaml::Node& pod);

}  // namespace outrider::inject
