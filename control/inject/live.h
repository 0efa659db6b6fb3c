// What an object that came from `kubectl get` says of the cluster. A manifest says none of it.
#pragma once

#include "control/yaml/node.h"

namespace outrider {

bool IsLive(const Yaml& object);

bool BelongsToHelmRelease(const Yaml& object);

bool HasRunningPods(const Yaml& workload);

// Whether some of its pods may still be those of an earlier template.
bool IsRollingOut(const Yaml& workload);

// `kubectl apply` merges a container with the live one, and deletes only the fields that an earlier
// `apply` wrote, or that are null. This makes null the hook handlers and host ports that the pod
// `was` has and `now` has given up, since the API server refuses two of either.
void MarkDeletions(const Yaml& was, Yaml& now);

}  // namespace outrider
