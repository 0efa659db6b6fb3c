// The flags by which a command picks a cluster, as kubectl's do.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "control/remote/login.h"

namespace outrider {

struct ClusterFlags {
  void AddTo(Command& command);

  bool IsGiven() const { return !kubeconfig.empty() || !context.empty(); }

  // NotFound if there is neither a kubeconfig nor a pod's service account.
  absl::StatusOr<std::shared_ptr<remote::Login>> LogIn() const;

  std::string kubeconfig;
  std::string context;
};

}  // namespace outrider
