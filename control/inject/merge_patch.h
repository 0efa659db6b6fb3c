// The patch that `--output kustomize` prints.
#pragma once

#include "control/yaml/node.h"

namespace outrider::inject {

// The strategic merge patch that turns the object `was` into `now`. It finds list items by name and
// not by position, so it still applies after the rest of the object has changed.
yaml::Node MergePatch(const yaml::Node& was, const yaml::Node& now);

}  // namespace outrider::inject
