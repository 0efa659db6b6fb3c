#include <memory>
#include <string>

#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/terminal.h"
#include "control/cni/installer.h"
#include "control/cni/plugin.h"
#include "control/config/config_file.h"

namespace outrider {
namespace {

// A pod's annotations, which are most of it, have at most 256 KiB before they are escaped.
constexpr size_t kMaxPluginInput = 16 << 20;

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
  for (Command verb :
       {command.AddCommand("install",
                           "Keep the plugin on this node until stopped, and then remove it",
                           [folders] { return cni::KeepInstalled(*folders); }),
        command.AddCommand("check", "Fail unless the plugin is in place",
                           [folders] { return cni::CheckInstalled(*folders); })}) {
    verb.AddFlag("--bin-dir DIR", "The node's plugins (default " + folders->plugins + ")",
                 folders->plugins);
    verb.AddFlag("--conf-dir DIR", "Its network configs (default " + folders->configs + ")",
                 folders->configs);
  }
  command.AddCommand("plugin", "Be the plugin, for a container runtime", RunCniPlugin);
}

}  // namespace outrider
