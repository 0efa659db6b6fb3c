#include <memory>
#include <string>

#include "cli/commands.h"
#include "cli/environment.h"
#include "control/capture/rules.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

absl::Status RunCapture(const std::string& text) {
  const absl::StatusOr<capture::Plan> plan = capture::Plan::Parse(text);
  if (!plan.ok()) return config::About("PLAN", plan.status());
  const std::string node = Environment("OUTRIDER_NODE_IP");
  if (!node.empty() && node == Environment("OUTRIDER_POD_IP")) {
    return absl::FailedPreconditionError(
        "this pod has its node's network, which must not be captured; annotate it "
        "outrider.internal/inject: \"false\"");
  }
  return capture::InstallRules(*plan);
}

}  // namespace

void AddCaptureCommand(Command& root) {
  const auto text = std::make_shared<std::string>();
  root.AddCommand("capture", "Send this network namespace's TCP to a sidecar; meshed pods run this",
                  [text] { return RunCapture(*text); })
      .AddArgument("PLAN", "As in the pod's annotation outrider.internal/capture", *text,
                   Command::Need::kRequired);
}

}  // namespace outrider
