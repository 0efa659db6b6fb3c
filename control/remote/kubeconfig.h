// Finds and reads the caller's kubeconfig, by kubectl's rules.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/remote/context.h"
#include "control/remote/proxy_choice.h"

namespace outrider::remote {

// Where a pod finds its service account's `token`, `ca.crt` and `namespace`.
inline constexpr char kPodAccountFolder[] = "/var/run/secrets/kubernetes.io/serviceaccount/";

struct ContextChoice {
  // Those that do not exist are skipped. Of two that have the same entry, the first wins.
  std::vector<std::string> files;
  std::string context;       // Empty for the current one.
  ProxyEnvironment proxies;  // For a cluster that has no `proxy-url`.

  // For when the files name no cluster and no context was asked for. Empty outside a pod.
  std::string pod_server;
  std::string pod_account_folder = kPodAccountFolder;
};

// NotFound if there is no cluster to choose. Otherwise an error is InvalidArgument, and names the
// file, the line and the setting; one that would change the meaning and is not supported is one.
absl::StatusOr<Context> LoadContext(const ContextChoice& choice);

}  // namespace outrider::remote
