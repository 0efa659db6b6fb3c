// Reads the fields that only objects from a cluster have, as `kubectl get` prints them.
#pragma once

#include "control/yaml/node.h"

namespace outrider::inject {

bool IsLive(const yaml::Node& object);

bool BelongsToHelmRelease(const yaml::Node& object);

bool HasRunningPods(const yaml::Node& workload);

// Whether some of its pods may still be those of an earlier template.
bool IsRollingOut(const yaml::Node& workload);

// `kubectl apply` merges a container with the live one, and deletes only the fields that an earlier
// `apply` wrote, or that are null. This makes null the hook handlers and host ports that the pod
// `was` has and `now` has given up, since the API server refuses two of either.
void MarkDeletions(const yaml::Node& was, yaml::Node& now);

}  // namespace outrider::inject
