// A KubeletCall as the webhook writes it into a sidecar's arguments.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proxy/config/kubelet_calls.h"

namespace outrider::config {

// One line, such as {"name": "web/readinessProbe", "role": "probe", "kind": "tcp", "port": 80,
// "timeout": "1s"}.
std::string FormatKubeletCall(const KubeletCall& call);
absl::StatusOr<KubeletCall> ParseKubeletCall(absl::string_view text);

}  // namespace outrider::config
