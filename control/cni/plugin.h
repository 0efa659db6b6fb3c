// The chained CNI plugin, which a node's container runtime runs for every pod's network.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace outrider::cni {

// Its `type` in a network's config, and so its name in the folder of plugins.
inline constexpr char kPluginName[] = "outrider-cni";

// With this capability the runtime passes the pod's annotations, so the plugin needs no API server.
inline constexpr char kAnnotationsCapability[] = "io.kubernetes.cri.pod-annotations";

// Whether it can be chained in a network of this `cniVersion`.
bool SupportsVersion(const std::string& version);

// Carries out CNI_COMMAND, and captures only a pod that has a capture plan. `output` is for
// standard output, even after a failure.
absl::Status RunPlugin(const std::string& command, const std::string& netns,
                       const std::string& input, std::string& output);

}  // namespace outrider::cni
