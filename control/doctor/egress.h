// Finds the pods that NetworkPolicies keep from the controller, by the rules of `outrider inject`.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "control/doctor/report.h"
#include "control/doctor/survey.h"
#include "control/yaml/node.h"

namespace outrider::doctor {

class EgressCheck {
 public:
  // Lists the policies of the labelled namespaces. `survey` outlives this.
  explicit EgressCheck(const Survey& survey);

  // For a pod that is meshed, or should be. `sidecar` is its container, or null.
  void Add(const kube::Json& pod, const kube::Json& sidecar);

  void ReportTo(Report& report) const;

 private:
  const Survey& survey_;
  absl::Status listed_;
  std::map<std::string, std::vector<yaml::Node>> policies_;  // By namespace.
  // The pods' names by their namespace, a policy that limits them, and the rule that they lack.
  std::map<std::tuple<std::string, std::string, std::string>, std::vector<std::string>> cut_off_;
};

}  // namespace outrider::doctor
