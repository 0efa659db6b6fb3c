#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "control/doctor/checks.h"

namespace outrider::doctor {

bool CheckVersion(kube::Api& api, const std::string& context, Report& report) {
  // For ValidatingAdmissionPolicy. k8s/chart/Chart.yaml has the same.
  constexpr int kOldestMinor = 30;
  const absl::StatusOr<kube::Json> version = api.Call({.target = "/version"});
  if (!version.ok()) {
    report.Fail(absl::StrCat("context ", context, ": ", version.status().message()),
                "log in again if `kubectl version` fails too, or pass another --context");
    return false;
  }
  const std::string found = absl::StrCat("context ", context, " runs Kubernetes ",
                                         kube::TextAt(*version, {"gitVersion"}));
  // Providers write it like `30+`.
  if (std::strtol(kube::TextAt(*version, {"minor"}).c_str(), nullptr, 10) < kOldestMinor) {
    report.Fail(found, absl::StrCat("upgrade the cluster to 1.", kOldestMinor, " or later"));
  }
  report.Pass(found);
  return true;
}

}  // namespace outrider::doctor
