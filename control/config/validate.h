// The rules of api/config.proto. Errors are InvalidArgument, and begin with a path: see paths.h.
#pragma once

#include "absl/status/status.h"
#include "api/config.pb.h"

namespace outrider {

// Checks what one layer holds. It may leave out whatever another layer could give.
absl::Status ValidateLayer(const v1::Config& layer);

// Checks that layers which have passed ValidateLayer make a whole once merged.
absl::Status ValidateMerged(const v1::Config& config);

}  // namespace outrider
