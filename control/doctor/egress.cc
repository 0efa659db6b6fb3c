#include "control/doctor/egress.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "control/inject/objects.h"
#include "control/inject/reachability.h"
#include "control/kube/pages.h"
#include "control/kube/tree.h"
#include "control/rpc/fleet_client.h"
#include "proxy/config/address.h"

namespace outrider::doctor {
namespace {

// A pod that does not use the cluster's DNS is given an address in place of the name.
absl::StatusOr<AddressText> ControllerOf(const Survey& survey, const kube::Json& sidecar) {
  for (const kube::Json& argument : kube::ArrayAt(sidecar, {"args"})) {
    absl::string_view text = kube::TextAt(argument, {});
    if (absl::ConsumePrefix(&text, "--controller=")) return AddressText::Parse(std::string(text));
  }
  return AddressText::Parse(
      absl::StrCat(rpc::kServerName, ".", survey.settings.its_namespace, ".svc:7692"));
}

}  // namespace

EgressCheck::EgressCheck(const Survey& survey) : survey_(survey) {
  if (survey.MeshedNamespaces().empty()) return;
  const Scope& scope = survey.scope;
  const std::string path = absl::StrCat(
      "/apis/networking.k8s.io/v1",
      scope.all_namespaces ? "" : "/namespaces/" + scope.its_namespace, "/networkpolicies");
  listed_ = kube::ListPages(survey.api, path, [this](const kube::Json& policy) {
              const std::string& its_namespace = kube::TextAt(policy, {"metadata", "namespace"});
              if (survey_.IsMeshed(its_namespace))
                policies_[its_namespace].push_back(kube::ToNode(policy));
            }).status();
  // The rule that admits the controller may be among those that were not read.
  if (!listed_.ok()) policies_.clear();
}

void EgressCheck::Add(const kube::Json& pod, const kube::Json& sidecar) {
  const std::string& its_namespace = kube::TextAt(pod, {"metadata", "namespace"});
  const auto found = policies_.find(its_namespace);
  if (found == policies_.end()) return;
  const absl::StatusOr<AddressText> controller = ControllerOf(survey_, sidecar);
  if (!controller.ok()) return;
  const yaml::Node labels = kube::ToNode(kube::FieldAt(pod, {"metadata", "labels"}));
  std::vector<const yaml::Node*> covering;
  for (const yaml::Node& policy : found->second) {
    if (inject::Matches(policy["spec"]["podSelector"], labels)) covering.push_back(&policy);
  }
  const auto fault = inject::FindEgressFault(std::move(covering), *controller, its_namespace);
  if (!fault) return;
  const std::string& policy = (*fault->policy)["metadata"]["name"].text;
  cut_off_[{its_namespace, policy, fault->missing_rule}].push_back(NameOf(pod));
}

void EgressCheck::ReportTo(Report& report) const {
  if (!listed_.ok()) report.CouldNot("list the NetworkPolicies", listed_);
  for (const auto& [cause, pods] : cut_off_) {
    const auto& [its_namespace, policy, rule] = cause;
    report.Fail(absl::StrCat("the NetworkPolicy ", policy, " keeps ", Counted(pods.size(), "pod"),
                             " in ", its_namespace, " from the controller: ", SomeOf(pods)),
                "no sidecar can start there until a NetworkPolicy has the egress rule " + rule);
  }
}

}  // namespace outrider::doctor
