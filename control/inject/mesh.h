// Puts a new pod into the mesh.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "control/inject/injection.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// What holds for every pod of one install.
struct MeshSettings {
  std::string image;
  bool has_cni_plugin = false;   // Otherwise an init container captures the pod.
  std::string controller;        // Its Service, as NAME:PORT.
  std::string controller_by_ip;  // The same for a pod without the cluster's DNS. It may be empty.
};

struct MeshRequest {
  const MeshSettings& settings;
  std::string security_level;  // The Pod Security level that the namespace enforces, if any.
  std::string key;             // Random. See KubeletCalls.
};

// Why a pod of a labelled namespace is not meshed, or null if it is to be.
const char* ReasonToLeaveOut(const yaml::Node& pod);

// Gives `pod` capture, the sidecar, and probes and hooks that go through it, or notes why it is
// left out. A second call changes only what others have added since. An error is a cause to refuse
// the pod, which is then half changed.
absl::Status MeshPod(const MeshRequest& request, yaml::Node& pod, Notes& notes);

}  // namespace outrider::inject
