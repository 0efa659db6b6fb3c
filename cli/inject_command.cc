#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/config_flags.h"
#include "cli/terminal.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "control/inject/inject.h"
#include "control/release.h"
#include "proxy/config/address.h"

namespace outrider {
namespace {

constexpr size_t kMaxObjectName = 253;

struct InjectFlags {
  std::string path;
  std::string output;
  InjectRequest request = {.default_image = kDefaultImage};
};

absl::Status CheckWord(const char* flag, const std::string& value) {
  if (std::ranges::all_of(value, absl::ascii_isgraph)) return absl::OkStatus();
  return Invalid(flag, ": ", Quoted(value), " has a space, or a character that is not ASCII");
}

// RFC 1123, as Kubernetes has it for Secrets and ConfigMaps.
absl::Status CheckName(const char* flag, absl::string_view name) {
  const bool fits = !name.empty() && name.size() <= kMaxObjectName &&
                    absl::ascii_isalnum(name.front()) && absl::ascii_isalnum(name.back()) &&
                    name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == name.npos;
  if (fits) return absl::OkStatus();
  return Invalid(flag, ": ", Quoted(name),
                 " is not an object's name, which has lower-case letters, digits, '-' and '.'");
}

// NAME[:KEY].
absl::Status CheckConfigMap(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_.", c); };
  if (std::ranges::all_of(parts.second, fits)) return CheckName("--config-map", parts.first);
  return Invalid("--config-map: ", Quoted(parts.second),
                 " is not a key, which has letters, digits, '-', '_' and '.'");
}

absl::Status CheckCombination(const InjectFlags& flags) {
  const InjectRequest& request = flags.request;
  const InjectSettings& settings = request.settings;
  if (!flags.output.empty() && flags.output != "yaml" && flags.output != "kustomize") {
    return Invalid("--output: expected yaml or kustomize, not ", Quoted(flags.output));
  }
  if (request.remove && (settings != InjectSettings() || !request.ports.empty() ||
                         !request.image.empty() || request.all)) {
    return Invalid("--remove goes only with --first-step and --output");
  }
  absl::Status status = CheckWord("--image", request.image);
  for (const std::string& peer : settings.allowed_peers)
    status.Update(CheckWord("--allow-peer", peer));
  for (const std::string& call : settings.outbound) status.Update(CheckWord("--outbound", call));
  if (!settings.config_map.empty()) status.Update(CheckConfigMap(settings.config_map));
  if (!settings.tls_secret.empty()) status.Update(CheckName("--tls-secret", settings.tls_secret));
  if (!settings.outbound_secret.empty()) {
    status.Update(CheckName("--outbound-secret", settings.outbound_secret));
  }
  if (!settings.controller.empty()) {
    status.Update(About("--controller", AddressText::Parse(settings.controller).status()));
  }
  status.Update(ConfigFlags{.outbound = settings.outbound}.ToLayer({}).status());
  return status;
}

absl::Status RunInject(InjectFlags& flags) {
  if (absl::Status status = CheckCombination(flags); !status.ok()) return status;
  const absl::StatusOr<std::string> text = ReadBoundedFile(flags.path, kMaxManifestBytes);
  if (!text.ok()) return text.status();
  flags.request.as_patch = flags.output == "kustomize";
  Notes notes;
  const absl::StatusOr<std::string> result =
      Inject(ShownName(flags.path), *text, flags.request, notes);
  for (const std::string& note : notes) {
    std::fprintf(stderr, "outrider: %s\n", Printable(note).c_str());
  }
  if (result.ok()) Print(*result);
  return result.status();
}

}  // namespace

void AddInjectCommand(Command& root) {
  const auto flags = std::make_shared<InjectFlags>();
  InjectRequest& request = flags->request;
  InjectSettings& settings = request.settings;
  Command inject = root.AddCommand("inject", "Add the sidecar to Kubernetes manifests",
                                   [flags] { return RunInject(*flags); });
  inject.AddArgument("FILE", "YAML or JSON; - is standard input", flags->path,
                     Command::Need::kRequired);
  inject.AddFlag("--image REF", "The sidecar's image (default " + request.default_image + ")",
                 request.image);
  inject.AddFlag("--port NAME[=h2c]", "An HTTP port, by name or number; repeatable", request.ports);
  inject.AddSwitch("--loopback", "The application listens only on 127.0.0.1", settings.loopback);
  inject.AddFlag("--set NAME=VALUE", "Set an option; repeatable", settings.assignments);
  inject.AddFlag("--config-map NAME[:KEY]", "Read the config file from this ConfigMap",
                 settings.config_map);
  inject.AddFlag("--lb-delay D", "Time that a load balancer takes to stop sending to a pod",
                 settings.lb_delay);
  inject.AddFlag("--tls-secret NAME", "Serve TLS with this Secret's tls.crt and tls.key",
                 settings.tls_secret);
  inject.AddSwitch("--mutual-tls", "Require client certificates from its ca.crt",
                   settings.mutual_tls);
  inject.AddFlag("--allow-peer NAME", "Admit only clients with this URI or DNS name; repeatable",
                 settings.allowed_peers);
  inject.AddFlag("--outbound [tcp:]PORT=URL", "Carry calls to 127.0.0.1:PORT; repeatable",
                 settings.outbound);
  inject.AddFlag("--outbound-secret NAME", "The CA, certificate and key for https:// calls",
                 settings.outbound_secret);
  inject.AddFlag("--controller ADDR", "Subscribe to this fleet controller", settings.controller);
  inject.AddFlag("--output FORM", "yaml (the default), or kustomize for a patch", flags->output);
  inject.AddSwitch("--all", "Inject the workloads that lack the sidecar, though others have it",
                   request.all);
  inject.AddSwitch("--remove", "Take the sidecar out again", request.remove);
  inject.AddSwitch("--first-step",
                   "Give only the first of the two steps that a port without a name needs",
                   request.first_step);
}

}  // namespace outrider
