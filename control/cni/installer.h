// The life of a pod of the DaemonSet outrider-cni.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "control/cni/daemon_set.h"

namespace outrider::cni {

// Where this process sees the node's two folders.
struct NodeFolders {
  std::string plugins = "/opt/cni/bin";
  std::string configs = "/etc/cni/net.d";
};

// Installs the plugin, and puts back whatever is removed, until SIGTERM or SIGINT. It then removes
// the plugin, if `owner` is known to be deleted and no other installer is there to take over.
absl::Status KeepInstalled(const NodeFolders& folders, const DaemonSet& owner);

// Fails, with the cause, unless a new pod on this node would be given to the plugin.
absl::Status CheckInstalled(const NodeFolders& folders);

}  // namespace outrider::cni
