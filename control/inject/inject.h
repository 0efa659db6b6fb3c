// `outrider inject`: manifests in, manifests out.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/inject/injection.h"

namespace outrider {

struct InjectRequest {
  InjectSettings settings;
  std::vector<std::string> ports;
  std::string image;
  std::string default_image;  // For a pod that has no sidecar yet.
  bool all = false;           // Those without a sidecar too, where some in the input have one.
  bool remove = false;
  bool first_step = false;  // Of two: workloads before Services, and the reverse for a removal.
  bool as_patch = false;
};

// `source` names the input in errors.
absl::StatusOr<std::string> Inject(const std::string& source, absl::string_view input,
                                   const InjectRequest& request, Notes& notes);

}  // namespace outrider
