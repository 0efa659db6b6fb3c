#include "control/doctor/doctor.h"

#include "control/doctor/checks.h"

namespace outrider::doctor {

void Examine(const std::shared_ptr<remote::Login>& login, const Scope& scope,
             const std::function<void(const Finding&)>& on_finding) {
  Report version("version", on_finding);
  if (!CheckVersion(login->api(), login->context().name, version)) return;
  const Survey survey = Survey::Take(login, scope);
  const auto run = [&](const char* name, void (*check)(const Survey&, Report&)) {
    Report report(name, on_finding);
    check(survey, report);
  };
  run("clocks", CheckClocks);
  run("rbac", CheckRbac);
  run("controller", CheckController);
  if (survey.is_installed) {
    run("webhook", CheckWebhook);
    run("certificates", CheckCertificates);
  }
  Report pods("pods", on_finding);
  Report sidecars("sidecars", on_finding);
  CheckPods(survey, pods, sidecars);
}

}  // namespace outrider::doctor
