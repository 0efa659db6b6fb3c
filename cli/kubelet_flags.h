// The flags of `run` by which the webhook tells a sidecar about its pod's probes and hooks.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "proxy/config/kubelet_calls.h"

namespace outrider {

struct KubeletFlags {
  void AddTo(Command& run);
  absl::StatusOr<KubeletCalls> ToCalls() const;

  // Puts the program after-drain in `hook_folder`, if that is given.
  absl::Status WriteHookProgram() const;

  std::vector<std::string> calls;
  std::string key;
  std::string pod_ip;
  std::string hook_folder;
};

}  // namespace outrider
