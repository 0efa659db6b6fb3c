#include "control/cni/installer.h"

#include <chrono>
#include <thread>
#include <utility>

#include "control/cni/network_configs.h"
#include "control/cni/plugin_files.h"
#include "control/process/signals.h"
#include "proxy/log/log.h"

namespace outrider::cni {
namespace {

constexpr std::chrono::milliseconds kRepairPeriod(250);

// For the runtime to read a changed config, and to finish with pods that it began under the old
// one.
constexpr std::chrono::seconds kRuntimePatience(2);

// An entry whose program is missing fails every new pod on the node, meshed or not. So the entry
// comes after the files and goes before them.
absl::Status Repair(const NodeFolders& folders, PluginFiles& files) {
  const absl::StatusOr<Fd> turn = files.TakeTurn();
  if (!turn.ok()) return turn.status();
  const absl::StatusOr<bool> linked = files.Install();
  if (!linked.ok()) {
    if (!files.Check().ok()) RemoveEntries(folders.configs).IgnoreError();
    return linked.status();
  }
  if (*linked) Log(Severity::kInfo, "installed the plugin", {{"folder", folders.plugins}});
  if (absl::Status status = files.CheckNeighbours(); !status.ok()) return status;
  const absl::StatusOr<bool> added = AddEntry(folders.configs);
  if (added.value_or(false)) {
    Log(Severity::kInfo, "added the plugin to the network config", {{"folder", folders.configs}});
  }
  return added.status();
}

absl::Status Uninstall(const NodeFolders& folders, PluginFiles& files) {
  const absl::StatusOr<Fd> turn = files.TakeTurn();
  if (!turn.ok()) return turn.status();
  if (!files.Leave()) {
    Log(Severity::kInfo, "leaving the plugin to another installer");
    return absl::OkStatus();
  }
  if (absl::Status status = RemoveEntries(folders.configs); !status.ok()) return status;
  std::this_thread::sleep_for(kRuntimePatience);
  absl::Status status = files.RemoveAll();
  if (status.ok()) Log(Severity::kInfo, "removed the plugin");
  return status;
}

}  // namespace

absl::Status KeepInstalled(const NodeFolders& folders, const DaemonSet& owner) {
  return process::RunAsServer([&] {
    PluginFiles files(folders.plugins);
    absl::Status last;
    do {
      const absl::Status status = Repair(folders, files);
      if (std::exchange(last, status) != status && !status.ok()) {
        Log(Severity::kWarning, "the plugin is not in place",
            {{"error", std::string(status.message())}});
      }
    } while (!process::IsStop(process::WaitForSignal(kRepairPeriod)));
    // After a node's restart, meshed pods must find the plugin before its installer is back.
    const absl::StatusOr<bool> is_deleted = owner.IsDeleted();
    if (is_deleted.value_or(false)) return Uninstall(folders, files);
    if (is_deleted.ok()) {
      Log(Severity::kInfo, "keeping the plugin, since its DaemonSet remains");
    } else {
      Log(Severity::kWarning, "keeping the plugin, since its DaemonSet may remain",
          {{"error", std::string(is_deleted.status().message())}});
    }
    return absl::OkStatus();
  });
}

absl::Status CheckInstalled(const NodeFolders& folders) {
  const PluginFiles files(folders.plugins);
  absl::Status status = files.Check();
  status.Update(files.CheckNeighbours());
  status.Update(CheckEntry(folders.configs));
  return status;
}

}  // namespace outrider::cni
