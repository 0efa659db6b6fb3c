#include "cli/cluster_flags.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/str_split.h"
#include "cli/environment.h"
#include "control/config/wording.h"
#include "control/remote/kubeconfig.h"

namespace outrider {

void ClusterFlags::AddTo(Command& command) {
  command.AddFlag("--kubeconfig FILE", "In place of $KUBECONFIG or ~/.kube/config", kubeconfig);
  command.AddFlag("--context NAME", "The kubeconfig's context (default: its current one)", context);
}

absl::StatusOr<std::shared_ptr<remote::Login>> ClusterFlags::LogIn() const {
  remote::ContextChoice choice = {
      .context = context,
      .proxies = {.https_proxy = Environment("HTTPS_PROXY", Environment("https_proxy")),
                  .no_proxy = Environment("NO_PROXY", Environment("no_proxy"))}};
  if (!kubeconfig.empty()) {
    if (access(kubeconfig.c_str(), F_OK) != 0) {
      return config::Invalid("--kubeconfig: there is no file ", kubeconfig);
    }
    choice.files = {kubeconfig};
  } else {
    const std::string home = Environment("HOME");
    choice.files = absl::StrSplit(Environment("KUBECONFIG"), ':', absl::SkipEmpty());
    if (choice.files.empty() && !home.empty()) choice.files = {home + "/.kube/config"};
    choice.pod_server = ClusterUrlFromEnvironment();
  }
  absl::StatusOr<remote::Context> chosen = remote::LoadContext(choice);
  if (!chosen.ok()) return chosen.status();
  return remote::Login::Create(*std::move(chosen));
}

}  // namespace outrider
