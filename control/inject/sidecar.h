// The sidecar's container, and all that goes into a pod with it.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "control/inject/workload.h"

namespace outrider {

// `former` is the container that RemoveSidecar gave, or null. What the user had changed in it
// stays, unless it is something that `workload.after` decides.
absl::Status AddSidecar(Workload& workload, const std::string& image, const Yaml& former,
                        Notes& notes);

// Returns the container.
Yaml RemoveSidecar(const Injection& injection, Yaml& pod);

}  // namespace outrider
