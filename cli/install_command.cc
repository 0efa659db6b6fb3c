#include <memory>
#include <string>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "control/controller/manifests.h"

namespace outrider {

void AddInstallCommand(Command& root) {
  const auto settings = std::make_shared<controller::InstallSettings>();
  Command install = root.AddCommand("install", "Print the mesh's Kubernetes manifests", [settings] {
    absl::Status status = settings->Validate();
    if (status.ok()) Print(controller::InstallManifests(*settings));
    return status;
  });
  install.AddFlag("--image REF", "The image to run (default " + settings->image + ")",
                  settings->image);
  install.AddFlag("--capture init|cni", "By an init container (default) or a CNI plugin",
                  settings->capture);
  install.AddFlag("--cni-bin-dir DIR",
                  "With cni, the nodes' plugins (default " + settings->cni_bin_dir + ")",
                  settings->cni_bin_dir);
  install.AddFlag("--cni-conf-dir DIR",
                  "And their network configs (default " + settings->cni_conf_dir + ")",
                  settings->cni_conf_dir);
  install.AddFlag("--trust-domain NAME", "Of identities (default " + settings->trust_domain + ")",
                  settings->trust_domain);
  install.AddFlag("--issuer-secret NAME", "A Secret with your own CA (default: it makes one)",
                  settings->issuer_secret);
  install.AddFlag("--namespace NAME", "Where it runs (default " + settings->its_namespace + ")",
                  settings->its_namespace);
}

}  // namespace outrider
