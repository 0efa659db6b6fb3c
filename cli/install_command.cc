#include <cstdio>
#include <memory>
#include <string>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "control/controller/manifests.h"
#include "control/release.h"

namespace outrider {
namespace {

struct InstallFlags {
  std::string image = kDefaultImage;
  std::string its_namespace = fleet::kControllerNamespace;
};

absl::Status Install(const InstallFlags& flags) {
  const absl::Status status = fleet::ValidateNamespace(flags.its_namespace);
  if (!status.ok()) return config::About("--namespace", status);
  Print(controller::ControllerManifests(flags.image, flags.its_namespace));
  std::fprintf(stderr,
               "The controller starts once namespace %s has the Secret outrider-controller-tls; "
               "docs/fleet.md shows how to make it.\n",
               flags.its_namespace.c_str());
  return absl::OkStatus();
}

}  // namespace

void AddInstallCommand(Command& root) {
  const auto flags = std::make_shared<InstallFlags>();
  Command install = root.AddCommand("install", "Print the fleet controller's Kubernetes manifests",
                                    [flags] { return Install(*flags); });
  install.AddFlag("--image REF", "The image to run (default " + flags->image + ")", flags->image);
  install.AddFlag("--namespace NAME", "Where it runs (default " + flags->its_namespace + ")",
                  flags->its_namespace);
}

}  // namespace outrider
