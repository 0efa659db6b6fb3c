// What one cluster and one user of a kubeconfig mean.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "control/remote/context.h"
#include "control/remote/proxy_choice.h"
#include "control/yaml/node.h"

namespace outrider::remote {

// A part of a kubeconfig, with the file to which its paths are relative.
struct KubeconfigEntry {
  // An error that begins with the file and the line of `at`.
  absl::Status Fault(const yaml::Node& at, absl::string_view message) const;

  std::string file;
  yaml::Node node;
};

// Each fills in its part of `context`, and reads the files that it names. The cluster comes first.
absl::Status ReadCluster(const KubeconfigEntry& cluster, const ProxyEnvironment& proxies,
                         Context& context);
absl::Status ReadUser(const KubeconfigEntry& user, const KubeconfigEntry& cluster,
                      Context& context);

}  // namespace outrider::remote
