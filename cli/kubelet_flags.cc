#include "cli/kubelet_flags.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "control/config/kubelet_call.h"
#include "control/config/wording.h"
#include "control/process/replace_file.h"
#include "control/standalone/programs.h"

namespace outrider {

void KubeletFlags::AddTo(Command& run) {
  run.AddFlag("--kubelet-call CALL", "A probe or hook to make for the kubelet; repeatable", calls);
  run.AddFlag("--kubelet-key KEY", "The secret part of those calls' paths", key);
  run.AddFlag("--pod-ip IP", "Where those calls go", pod_ip);
  run.AddFlag("--hook-folder DIR", "Where to put the program that delays exec hooks", hook_folder);
}

absl::StatusOr<KubeletCalls> KubeletFlags::ToCalls() const {
  if (calls.empty() && key.empty() && pod_ip.empty()) return KubeletCalls();
  if (calls.empty() || key.empty() || pod_ip.empty()) {
    return config::Invalid("--kubelet-call, --kubelet-key and --pod-ip go together");
  }
  if (!std::ranges::all_of(key, absl::ascii_isalnum)) {
    return config::Invalid("--kubelet-key: may have only letters and digits");
  }
  const std::optional<Ip> pod = Ip::Parse(pod_ip);
  if (!pod) return config::Invalid("--pod-ip: ", config::Quoted(pod_ip), " is not an IP address");
  KubeletCalls kubelet = {.key = key, .pod = *pod};
  for (const std::string& text : calls) {
    absl::StatusOr<KubeletCall> call = config::ParseKubeletCall(text);
    if (!call.ok()) return config::About("--kubelet-call", call.status());
    kubelet.calls.push_back(*std::move(call));
  }
  return kubelet;
}

absl::Status KubeletFlags::WriteHookProgram() const {
  if (hook_folder.empty()) return absl::OkStatus();
  return config::About("--hook-folder",
                       process::ReplaceFile(std::filesystem::path(hook_folder) / "after-drain",
                                            standalone::AfterDrain(), 0755));
}

}  // namespace outrider
