// Gives the names of the application's ports to the proxy's ports, and gives them back.
#pragma once

#include <vector>

#include "control/inject/injection.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Changes each named or host port to the proxy's number, so that Services and policies which use
// the name follow as each pod is replaced. The entry stays in the application's container, because
// before Kubernetes 1.33 a Service does not find the name of a sidecar's port. Probes and hooks
// still go to the application. Returns the ports that nothing in the pod declares yet.
std::vector<HandedPort> HandOverPorts(const Injection& injection, yaml::Node& pod);
// Undoes HandOverPorts.
void TakeBackPorts(const Injection& injection, yaml::Node& pod);

}  // namespace outrider::inject
