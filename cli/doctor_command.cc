#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "control/doctor/doctor.h"

namespace outrider {
namespace {

using doctor::Finding;

struct DoctorFlags {
  ClusterFlags cluster;
  doctor::Scope scope;
  bool json = false;
};

std::string FormatFinding(const Finding& finding, bool as_json) {
  const char* result = finding.result == Finding::Result::kOk       ? "ok"
                       : finding.result == Finding::Result::kFailed ? "failed"
                                                                    : "skipped";
  if (as_json) {
    return kube::FormatJson({{"check", finding.check},
                             {"result", result},
                             {"message", finding.message},
                             {"advice", finding.advice}}) +
           "\n";
  }
  const auto line = [](const char* first, const std::string& second, const std::string& text) {
    return absl::StrFormat("%-9s%-14s%s\n", first, second, Printable(text));
  };
  return line(result, finding.check, finding.message) +
         (finding.advice.empty() ? "" : line("", "", "To do: " + finding.advice));
}

absl::Status RunDoctor(const DoctorFlags& flags) {
  if (const std::string& name = flags.scope.its_namespace; !name.empty()) {
    if (flags.scope.all_namespaces) {
      return config::Invalid("pass --namespace or --all-namespaces, not both");
    }
    const absl::Status status = fleet::ValidateNamespace(name);
    if (!status.ok()) return config::About("--namespace", status);
  }
  const absl::StatusOr<std::shared_ptr<remote::Login>> login = flags.cluster.LogIn();
  if (!login.ok()) return login.status();
  int failures = 0;
  doctor::Examine(*login, flags.scope, [&](const Finding& finding) {
    if (finding.result == Finding::Result::kFailed) ++failures;
    Print(FormatFinding(finding, flags.json));
  });
  if (failures == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(failures, failures == 1 ? " failure" : " failures"));
}

}  // namespace

void AddDoctorCommand(Command& root) {
  const auto flags = std::make_shared<DoctorFlags>();
  Command command =
      root.AddCommand("doctor", "Check a cluster, before or after installing the mesh",
                      [flags] { return RunDoctor(*flags); });
  flags->cluster.AddTo(command);
  command.AddFlag("-n,--namespace NAME", "Check only this namespace's pods",
                  flags->scope.its_namespace);
  command.AddSwitch("-A,--all-namespaces", "Check all (the default if you may list them)",
                    flags->scope.all_namespaces);
  command.AddSwitch("--json", "Print JSON, one finding a line", flags->json);
}

}  // namespace outrider
