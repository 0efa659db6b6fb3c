#pragma once

#include <string>

#include "absl/status/status.h"
#include "control/config/fleet/policy.h"
#include "control/release.h"

namespace outrider::controller {

// The flags of `outrider install`, which are also the Helm chart's values.
struct InstallSettings {
  // An error names the flag.
  absl::Status Validate() const;

  std::string image = kDefaultImage;
  std::string its_namespace = fleet::kControllerNamespace;
  std::string capture = "init";
  std::string trust_domain = "cluster.local";
  std::string issuer_secret;
  std::string cni_bin_dir = "/opt/cni/bin";
  std::string cni_conf_dir = "/etc/cni/net.d";
};

// All that the mesh needs, as YAML documents. `settings` must be valid.
std::string InstallManifests(const InstallSettings& settings);

}  // namespace outrider::controller
