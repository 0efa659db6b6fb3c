#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/capture/plan.h"
#include "control/config/wording.h"
#include "control/doctor/checks.h"
#include "control/doctor/egress.h"
#include "control/inject/mesh.h"
#include "control/kube/pages.h"
#include "control/kube/tree.h"

namespace outrider::doctor {
namespace {

using PodsByNamespace = std::map<std::string, std::vector<std::string>>;

struct Census {
  size_t meshed = 0;
  PodsByNamespace unmeshed;
  PodsByNamespace orphaned;
  PodsByNamespace uncaptured;
  PodsByNamespace waiting;
  PodsByNamespace outdated;
};

const kube::Json& SidecarIn(const kube::Json& pod, kube::FieldPath list) {
  for (const kube::Json& container : kube::ArrayAt(pod, list)) {
    if (kube::TextAt(container, {"name"}) == "outrider") return container;
  }
  static const kube::Json kNone;
  return kNone;
}

bool IsLeftAlone(const kube::Json& pod) {
  return inject::ReasonToLeaveOut(kube::ToNode(pod)) != nullptr;
}

// Without its registry, which some clusters rewrite at admission.
absl::string_view NameAndTag(absl::string_view image) { return image.substr(image.rfind('/') + 1); }

void Count(const Survey& survey, const kube::Json& pod, Census& census, EgressCheck& egress) {
  const std::string& phase = kube::TextAt(pod, {"status", "phase"});
  if (phase == "Succeeded" || phase == "Failed" ||
      !kube::TextAt(pod, {"metadata", "deletionTimestamp"}).empty()) {
    return;
  }
  const std::string& its_namespace = kube::TextAt(pod, {"metadata", "namespace"});
  const auto add_to = [&](PodsByNamespace& pods) { pods[its_namespace].push_back(NameOf(pod)); };
  const kube::Json& container = SidecarIn(pod, {"spec", "initContainers"});
  if (kube::TextAt(pod, {"metadata", "annotations", capture::kPlanAnnotation}).empty()) {
    if (survey.IsMeshed(its_namespace) && !IsLeftAlone(pod)) {
      add_to(census.unmeshed);
      egress.Add(pod, container);
    }
    return;
  }
  if (!survey.is_installed && absl::IsNotFound(survey.webhook.status()))
    return add_to(census.orphaned);
  ++census.meshed;
  egress.Add(pod, container);
  const std::string& image = kube::TextAt(container, {"image"});
  if (NameAndTag(image) != NameAndTag(survey.settings.image)) add_to(census.outdated);
  const kube::Json& sidecar = SidecarIn(pod, {"status", "initContainerStatuses"});
  if (sidecar.is_null() || kube::IsTrueAt(sidecar, {"ready"})) return;
  const auto ended_uncaptured = [&sidecar](const char* state) {
    return kube::IntegerAt(sidecar, {state, "terminated", "exitCode"}) ==
           capture::kUncapturedStatus;
  };
  // A pod that is just starting has no fault.
  constexpr absl::Duration kStartPatience = absl::Minutes(1);
  absl::Time start;
  if (ended_uncaptured("state") || ended_uncaptured("lastState")) {
    add_to(census.uncaptured);
  } else if (survey.now.ok() &&
             absl::ParseTime(absl::RFC3339_full, kube::TextAt(pod, {"status", "startTime"}), &start,
                             nullptr) &&
             *survey.now - start > kStartPatience) {
    add_to(census.waiting);
  }
}

std::string DescribePods(const char* fault, const PodsByNamespace::value_type& pods) {
  return absl::StrCat(Counted(pods.second.size(), "pod"), " in ", pods.first, " ", fault, ": ",
                      SomeOf(pods.second));
}

std::string Restart(const std::string& its_namespace) {
  return "run `kubectl -n " + its_namespace + " rollout restart deployment,statefulset,daemonset`";
}

void CheckLabels(const Survey& survey, Report& report) {
  for (const auto& [name, value] : *survey.labels) {
    if (value == "disabled" || survey.IsMeshed(name)) continue;
    if (value == "enabled") {
      report.Fail("namespace " + name + " is labelled, but its pods must start without the mesh",
                  absl::StrCat("run `kubectl label namespace ", name, " ", kInjectLabel, "-`"));
    } else {
      report.Fail(absl::StrCat("namespace ", name, " has ", kInjectLabel, "=",
                               config::Quoted(value), ", which meshes nothing"),
                  absl::StrCat("run `kubectl label --overwrite namespace ", name, " ", kInjectLabel,
                               "=enabled`"));
    }
  }
}

void ReportPods(const Survey& survey, const Census& census, Report& report) {
  CheckLabels(survey, report);
  for (const auto& pods : census.unmeshed) {
    report.Fail(DescribePods("should be meshed", pods),
                (survey.is_installed ? "" : "install the mesh, and then ") + Restart(pods.first));
  }
  for (const auto& pods : census.orphaned) {
    report.Fail(DescribePods("with a sidecar but no controller", pods),
                "install the mesh again, or " + Restart(pods.first));
  }
  for (const auto& pods : census.uncaptured) {
    report.Fail(DescribePods("started uncaptured", pods),
                "get the DaemonSet outrider-cni ready on their nodes, and delete those that no "
                "workload would replace");
  }
  for (const auto& pods : census.waiting) {
    report.Fail(DescribePods("with a sidecar that is not ready", pods),
                absl::StrCat("see `kubectl -n ", pods.first, " describe pod ", pods.second.front(),
                             "` and the logs of its container outrider"));
  }
  report.Pass(
      absl::StrCat(Counted(census.meshed, "meshed pod"), " in ",
                   survey.scope.all_namespaces ? "all namespaces" : survey.scope.its_namespace,
                   ", and no other should be"));
}

void ReportSidecars(const Survey& survey, const Census& census, Report& report) {
  const std::string& image = survey.settings.image;
  if (!survey.deployment.ok() || image.empty())
    return report.Skip("the controller's image is not known");
  for (const auto& pods : census.outdated) {
    report.Fail(DescribePods("with an outdated sidecar", pods),
                Restart(pods.first) + " to get " + image);
  }
  // Only the controller knows of those from `outrider inject --controller`.
  if (survey.sidecars.ok()) {
    PodsByNamespace behind;
    for (const v1::Sidecar& sidecar : survey.sidecars->sidecars()) {
      if (sidecar.state() == v1::SIDECAR_STATE_OUTDATED)
        behind[sidecar.namespace_()].push_back(sidecar.name());
    }
    for (const auto& pods : behind) {
      report.Fail(DescribePods("with a sidecar too old for its policies", pods),
                  "give them the image " + image + ", or roll the policy back");
    }
  } else {
    report.Skip(
        absl::StrCat("the controller did not list them: ", survey.sidecars.status().message()));
  }
  report.Pass("every meshed pod has " + image);
}

}  // namespace

void CheckPods(const Survey& survey, Report& pods, Report& sidecars) {
  const absl::Status& labels = survey.labels.status();
  if (absl::IsNotFound(labels)) {
    return pods.Fail("there is no namespace " + survey.scope.its_namespace, "pass another with -n");
  }
  Census census;
  EgressCheck egress(survey);
  absl::Status status = labels;
  if (status.ok()) {
    status = kube::ListPages(survey.api, survey.InScope("pods"), [&](const kube::Json& pod) {
               Count(survey, pod, census, egress);
             }).status();
  }
  if (!status.ok()) {
    const Scope& scope = survey.scope;
    return pods.CouldNot(scope.all_namespaces
                             ? "list all namespaces and their pods"
                             : "read namespace " + scope.its_namespace + " and its pods",
                         status);
  }
  egress.ReportTo(pods);
  ReportPods(survey, census, pods);
  if (survey.is_installed) ReportSidecars(survey, census, sidecars);
}

}  // namespace outrider::doctor
