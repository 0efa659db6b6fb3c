#include <memory>
#include <string>

#include "cli/commands.h"
#include "control/capture/rules.h"
#include "control/config/wording.h"

namespace outrider {

void AddCaptureCommand(Command& root) {
  const auto text = std::make_shared<std::string>();
  root.AddCommand("capture", "Send this network namespace's TCP to a sidecar; meshed pods run this",
                  [text] {
                    const absl::StatusOr<capture::Plan> plan = capture::Plan::Parse(*text);
                    if (!plan.ok()) return config::About("PLAN", plan.status());
                    return capture::InstallRules(*plan);
                  })
      .AddArgument("PLAN", "As in the pod's annotation outrider.internal/capture", *text,
                   Command::Need::kRequired);
}

}  // namespace outrider
