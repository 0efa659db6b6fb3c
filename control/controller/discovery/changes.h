#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "control/controller/discovery/objects.h"

namespace outrider::controller::discovery {

// What one list or one event has changed in a collection.
template <typename T>
struct Changes {
  std::vector<std::pair<ObjectKey, std::shared_ptr<const T>>> objects;  // Null if it has gone.

  // The collection's `resourceVersion`, and the highest that any of its objects has had. Replicas
  // that have seen the same changes agree on the second, and are at least that far on the first.
  uint64_t version = 0;
  uint64_t newest = 0;
};

}  // namespace outrider::controller::discovery
