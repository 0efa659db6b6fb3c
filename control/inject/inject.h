// Adds the sidecar to Kubernetes manifests, or removes it. Nothing in this folder does I/O.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/inject/injection.h"

namespace outrider::inject {

// The flags of `outrider inject`.
struct InjectRequest {
  InjectSettings settings;
  std::vector<std::string> ports;
  std::string image;
  std::string default_image;  // For a pod that has no sidecar yet.
  bool all = false;           // Inject workloads that lack the sidecar, though others have it.
  bool remove = false;
  bool first_step = false;  // Leave Services for a second run; with `remove`, change only them.
  bool as_patch = false;
};

// Returns the changed manifests, or a patch. `source` names the input in errors. Lines for the user
// are added to `notes`, even on failure.
absl::StatusOr<std::string> Inject(const std::string& source, absl::string_view input,
                                   const InjectRequest& request, Notes& notes);

}  // namespace outrider::inject
