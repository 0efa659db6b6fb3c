#pragma once

#include <string>

namespace outrider::controller {

// The custom resource, the controller and their RBAC, as YAML documents. `its_namespace` must be
// a legal name.
std::string ControllerManifests(const std::string& image, const std::string& its_namespace);

}  // namespace outrider::controller
