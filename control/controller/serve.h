// The life of a controller process.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/kube/client.h"
#include "control/kube/lease.h"
#include "control/sidecar/control_server.h"

namespace outrider {

struct ControllerSettings {
  ControlSettings port;
  std::string admin_address;
  std::vector<std::string> operators;  // Names in client certificates.

  // The store: a cluster if there is one, and otherwise the directory.
  std::optional<fleet::KubernetesApi::Settings> kubernetes;
  std::string state_directory;

  // In a cluster. The lease's address is made of `advertised_host` and the port that is bound.
  fleet::Lease::Settings lease;
  std::string advertised_host;
  std::string replica_ca;
};

// Returns at SIGTERM or SIGINT.
absl::Status ServeController(const ControllerSettings& settings);

}  // namespace outrider
