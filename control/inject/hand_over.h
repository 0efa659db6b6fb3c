// Sends the traffic of the application's ports to the proxy's, and back.
#pragma once

#include <vector>

#include "control/inject/injection.h"

namespace outrider {

// A port's name and its host port come to stand for the proxy's number, so whatever goes by them
// follows, pod by pod. They stay in the application's container, because before Kubernetes 1.33 a
// Service does not find the name of a sidecar's port. Probes and hooks keep to the application.
// Returns the ports that nothing in the pod declares yet.
std::vector<HandedPort> HandOverPorts(const Injection& injection, Yaml& pod);
void TakeBackPorts(const Injection& injection, Yaml& pod);

}  // namespace outrider
