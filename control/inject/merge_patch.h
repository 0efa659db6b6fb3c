#pragma once

#include "control/yaml/node.h"

namespace outrider {

// The strategic merge patch by which Kustomize makes the object `now` of the object `was`. It goes
// by names and not by positions, so it outlives changes to the rest of the object.
Yaml MergePatch(const Yaml& was, const Yaml& now);

}  // namespace outrider
