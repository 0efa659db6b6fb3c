#include "control/cni/plugin.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "control/capture/rules.h"
#include "control/config/wording.h"
#include "control/kube/json.h"
#include "proxy/event/fd.h"

namespace outrider::cni {
namespace {

// Chaining began with 0.3.0.
constexpr auto kVersions =
    std::to_array<const char*>({"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"});

// The CNI specification's codes. Those from 100 on are a plugin's own.
constexpr int kInvalidConfig = 7;
constexpr int kCannotCapture = 100;

absl::Status Capture(const std::string& netns, const capture::Plan& plan) {
  std::error_code unknown;
  if (std::filesystem::equivalent(netns, "/proc/self/ns/net", unknown)) {
    return config::Invalid("CNI_NETNS is the node's own network, which must not be captured");
  }
  const Fd network(open(netns.c_str(), O_RDONLY | O_CLOEXEC));
  if (!network.valid() || setns(network.get(), CLONE_NEWNET) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot enter CNI_NETNS ", config::Quoted(netns), ": ", std::strerror(errno)));
  }
  return capture::InstallRules(plan);
}

absl::Status AddPod(const std::string& netns, const kube::Json& network, kube::Json& result) {
  result = kube::FieldAt(network, {"prevResult"});
  if (!result.is_object()) {
    return config::Invalid("there is no prevResult; ", kPluginName,
                           " must follow the plugin that makes the pod's network");
  }
  const kube::Json& text =
      kube::FieldAt(network, {"runtimeConfig", kAnnotationsCapability, capture::kPlanAnnotation});
  if (text.is_null()) return absl::OkStatus();
  const absl::StatusOr<capture::Plan> plan = capture::Plan::Parse(kube::TextAt(text, {}));
  if (plan.ok()) return Capture(netns, *plan);
  return config::About(absl::StrCat("the annotation ", capture::kPlanAnnotation), plan.status());
}

}  // namespace

bool SupportsVersion(const std::string& version) {
  return std::ranges::count(kVersions, version) > 0;
}

absl::Status RunPlugin(const std::string& command, const std::string& netns,
                       const std::string& input, std::string& output) {
  // The rules go with the pod's network, and the sidecar checks them.
  if (command == "DEL" || command == "CHECK" || command == "GC" || command == "STATUS") {
    return absl::OkStatus();
  }
  const kube::Json network = kube::ParseJson(input).value_or(kube::Json());
  kube::Json result;
  absl::Status status;
  if (command == "VERSION") {
    result["supportedVersions"] = kVersions;
  } else if (command == "ADD") {
    status = AddPod(netns, network, result);
  } else {
    status = config::Invalid("CNI_COMMAND ", config::Quoted(command), " is not known");
  }
  if (!status.ok()) {
    result = {{"code", absl::IsInvalidArgument(status) ? kInvalidConfig : kCannotCapture},
              {"msg", std::string(status.message())}};
  }
  const std::string& version = kube::TextAt(network, {"cniVersion"});
  result["cniVersion"] = version.empty() ? kVersions.back() : version;
  output = kube::FormatJson(result) + "\n";
  return status;
}

}  // namespace outrider::cni
