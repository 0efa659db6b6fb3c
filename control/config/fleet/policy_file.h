#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "api/fleet_policy.pb.h"
#include "control/config/fleet/policy.h"

namespace outrider::fleet {

// The policies in a YAML or JSON file, each of which has passed ValidatePolicy. Their configs are
// spelled as the custom resource's schema has them. Errors begin with "PATH:LINE:COLUMN: ".
//
// `its_namespace`, unless empty, is for those that name none, and the others must agree with it.
// Without it, those that name none get `fallback`.
absl::StatusOr<std::vector<v1::Policy>> ParsePolicies(
    const std::string& path, absl::string_view text, const std::string& its_namespace,
    const std::string& fallback = kDefaultNamespace);

}  // namespace outrider::fleet
