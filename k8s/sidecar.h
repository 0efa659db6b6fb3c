// The sidecar's container, and all that goes into a pod with it.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "k8s/injection.h"

namespace outrider {

// `former` is the container that RemoveSidecar gave, or null. What the user had changed in it
// stays, unless it is something that `injection` decides.
absl::Status AddSidecar(Injection& injection, const std::string& image, const Yaml& former,
                        Yaml& pod, Notes& notes);

// Returns the container.
Yaml RemoveSidecar(const Injection& injection, Yaml& pod);

}  // namespace outrider
