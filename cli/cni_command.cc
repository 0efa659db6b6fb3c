#include <memory>
#include <string>

#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/terminal.h"
#include "control/cni/installer.h"
#include "control/cni/plugin.h"
#include "control/config/config_file.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "control/rpc/token_file.h"

namespace outrider {
namespace {

// A pod's annotations, which are most of it, have at most 256 KiB before they are escaped.
constexpr size_t kMaxPluginInput = 16 << 20;

struct InstallerFlags {
  std::string its_namespace = fleet::kControllerNamespace;
  std::string url = ClusterUrlFromEnvironment();
  std::string ca_file = std::string(kAccount) + "ca.crt";
  std::string token_file = std::string(kAccount) + "token";
};

absl::Status RunCniInstaller(const cni::NodeFolders& folders, const InstallerFlags& flags) {
  absl::Status status = config::About("--namespace", fleet::ValidateNamespace(flags.its_namespace));
  if (!flags.url.empty()) {
    status.Update(config::About("--kubernetes", kube::Client::AddressIn(flags.url).status()));
  }
  if (!status.ok()) return status;
  const auto read_token = [&flags] { return rpc::ReadToken(flags.token_file); };
  return cni::KeepInstalled(
      folders, {.api = {.url = flags.url, .ca_file = flags.ca_file, .read_token = read_token},
                .its_namespace = flags.its_namespace});
}

absl::Status RunCniPlugin() {
  const absl::StatusOr<std::string> input = config::ReadBoundedFile("-", kMaxPluginInput);
  if (!input.ok()) return input.status();
  std::string output;
  absl::Status status =
      cni::RunPlugin(Environment("CNI_COMMAND"), Environment("CNI_NETNS"), *input, output);
  Print(output);
  return status;
}

}  // namespace

void AddCniCommand(Command& root) {
  const auto folders = std::make_shared<cni::NodeFolders>();
  Command command =
      root.AddCommand("cni", "Capture by a CNI plugin; the DaemonSet outrider-cni runs this");
  const auto flags = std::make_shared<InstallerFlags>();
  Command install =
      command.AddCommand("install", "Keep the plugin on this node, and remove it at an uninstall",
                         [folders, flags] { return RunCniInstaller(*folders, *flags); });
  install.AddFlag("--namespace NAME", "Where the DaemonSet is (default outrider-system)",
                  flags->its_namespace);
  install.AddFlag("--kubernetes URL", "The API server (default: the pod's own)", flags->url);
  install.AddFlag("--kubernetes-ca FILE", "Its CA (default: the pod's)", flags->ca_file);
  install.AddFlag("--kubernetes-token FILE", "A token for it (default: the pod's)",
                  flags->token_file);
  for (Command verb :
       {install, command.AddCommand("check", "Fail unless the plugin is in place",
                                    [folders] { return cni::CheckInstalled(*folders); })}) {
    verb.AddFlag("--bin-dir DIR", "The node's plugins (default " + folders->plugins + ")",
                 folders->plugins);
    verb.AddFlag("--conf-dir DIR", "Its network configs (default " + folders->configs + ")",
                 folders->configs);
  }
  command.AddCommand("plugin", "Be the plugin, for a container runtime", RunCniPlugin);
}

}  // namespace outrider
