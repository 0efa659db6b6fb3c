// The application's part in a drain, and the timeouts that fit the drain into the grace period.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/inject/workload.h"

namespace outrider {

// Makes the application's containers wait for the drain, and lengthens the grace period by
// `--lb-delay`. Returns the sidecar's options as NAME=VALUE, the user's among them.
absl::StatusOr<std::vector<std::string>> AddDrain(Workload& workload, Notes& notes);

// What the user has changed since stays.
void RemoveDrain(const Injection& injection, Yaml& pod);

}  // namespace outrider
