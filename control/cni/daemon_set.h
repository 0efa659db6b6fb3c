// Tells an uninstall from the other reasons for which an installer is stopped.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "control/kube/client.h"

namespace outrider::cni {

// The one that runs the installers.
struct DaemonSet {
  // Whether it or its namespace has been deleted, or is being. An error if that cannot be known.
  absl::StatusOr<bool> IsDeleted() const;

  kube::Client::Settings api;
  std::string its_namespace;
};

}  // namespace outrider::cni
