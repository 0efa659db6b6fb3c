#include <memory>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "cli/environment.h"
#include "control/capture/meeting.h"
#include "control/capture/rules.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

struct CaptureFlags {
  std::string plan;
  std::string admin_port;
};

absl::Status RunCapture(const CaptureFlags& flags) {
  const absl::StatusOr<capture::Plan> plan = capture::Plan::Parse(flags.plan);
  if (!plan.ok()) return config::About("PLAN", plan.status());
  const std::optional<uint16_t> port = capture::ParsePort(flags.admin_port);
  if (!port && !flags.admin_port.empty()) {
    return config::Invalid("--await-sidecar: ", config::Quoted(flags.admin_port), " is not a port");
  }
  const std::string node = Environment("OUTRIDER_NODE_IP");
  if (!node.empty() && node == Environment("OUTRIDER_POD_IP")) {
    return absl::FailedPreconditionError(
        "this pod has its node's network, which must not be captured; annotate it "
        "outrider.internal/inject: \"false\"");
  }
  absl::Status status = capture::InstallRules(*plan);
  return status.ok() && port ? capture::AwaitSidecar(*port) : status;
}

}  // namespace

void AddCaptureCommand(Command& root) {
  const auto flags = std::make_shared<CaptureFlags>();
  Command command = root.AddCommand(
      "capture", "Send this network namespace's TCP to a sidecar; meshed pods run this",
      [flags] { return RunCapture(*flags); });
  command.AddArgument("PLAN", "As in the pod's annotation outrider.internal/capture", flags->plan,
                      Command::Need::kRequired);
  command.AddFlag("--await-sidecar PORT", "Then wait until the sidecar at this admin port is ready",
                  flags->admin_port);
}

}  // namespace outrider
