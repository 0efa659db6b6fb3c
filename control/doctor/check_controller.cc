#include "absl/strings/str_cat.h"
#include "control/doctor/checks.h"
#include "control/release.h"

namespace outrider::doctor {
namespace {

std::string WhyNotReady(const Survey& survey, const Replica& replica) {
  for (const kube::Json& container : kube::ArrayAt(replica.pod, {"status", "containerStatuses"})) {
    const kube::Json& waiting = kube::FieldAt(container, {"state", "waiting"});
    if (!waiting.is_null()) {
      return kube::TextAt(waiting, {"reason"}) + " " + kube::TextAt(waiting, {"message"});
    }
    const absl::Status ready = survey.Ask(replica, "/readyz").status();
    if (absl::IsUnavailable(ready)) return std::string(ready.message());
  }
  const std::string& unscheduled =
      kube::TextAt(ConditionOf(replica.pod, "PodScheduled"), {"message"});
  return unscheduled.empty() ? "it is " + kube::TextAt(replica.pod, {"status", "phase"})
                             : unscheduled;
}

void CheckReplica(const Survey& survey, const Replica& replica, Report& report) {
  const std::string kubectl = "`kubectl -n " + survey.settings.its_namespace;
  const std::string subject = "replica " + replica.name;
  if (!replica.is_ready) {
    return report.Fail(
        subject + " is not ready: " + WhyNotReady(survey, replica),
        absl::StrCat("see ", kubectl, " describe pod ", replica.name, "` and its logs"));
  }
  // Few firewalls let the API server reach the admin port, and nothing else needs it to.
  if (!replica.metrics.ok()) {
    return report.Skip(absl::StrCat("cannot read the metrics of ", subject, ": ",
                                    replica.metrics.status().message()));
  }
  if (!replica.Metric(absl::StrCat("outrider_build_info{version=\"", kRelease, "\"}"))) {
    report.Fail(absl::StrCat(subject, " is not of this program's release, ", kRelease),
                "run the program of the cluster's release, or upgrade the cluster's to this one");
  }
  if (replica.Metric("outrider_controller_store_synced") == 0) {
    report.Fail(subject + " cannot follow the ProxyPolicies",
                absl::StrCat("see ", kubectl, " logs ", replica.name, "`"));
  }
}

// Returns whether there are replicas that should answer.
bool CheckDeployment(const Survey& survey, Report& report) {
  if (absl::IsNotFound(survey.deployment.status())) {
    report.Fail("there is no Deployment outrider-controller in " + survey.settings.its_namespace,
                kReapply);
    return false;
  }
  if (!survey.deployment.ok()) {
    report.CouldNot("read the controller's Deployment", survey.deployment.status());
    return true;
  }
  const kube::Json& deployment = *survey.deployment;
  if (FlagOf(deployment, "trust-domain").empty()) {
    report.Fail("it runs no mesh, since it has no --trust-domain", kReapply);
    return false;
  }
  const int64_t wanted = kube::IntegerAt(deployment, {"spec", "replicas"});
  const int64_t ready = kube::IntegerAt(deployment, {"status", "readyReplicas"});
  const std::string kubectl = "`kubectl -n " + survey.settings.its_namespace;
  if (wanted == 0) {
    report.Fail("it is scaled to no replicas",
                "run " + kubectl + " scale deployment outrider-controller --replicas=2`");
    return false;
  }
  if (ready < wanted) {
    const std::string& cause = kube::TextAt(ConditionOf(deployment, "ReplicaFailure"), {"message"});
    report.Fail(absl::StrCat(ready, " of ", wanted, " replicas are ready",
                             cause.empty() ? "" : ": ", cause),
                "see " + kubectl + " get events`");
  }
  return ready > 0;
}

void CheckPlugin(const Survey& survey, Report& report) {
  const std::string& system = survey.settings.its_namespace;
  const absl::StatusOr<kube::Json> set = survey.api.Call(
      {.target = "/apis/apps/v1/namespaces/" + system + "/daemonsets/outrider-cni"});
  if (absl::IsNotFound(set.status()))
    return report.Fail("there is no DaemonSet outrider-cni", kReapply);
  if (!set.ok()) return report.CouldNot("read the DaemonSet outrider-cni", set.status());
  const int64_t wanted = kube::IntegerAt(*set, {"status", "desiredNumberScheduled"});
  const int64_t ready = kube::IntegerAt(*set, {"status", "numberReady"});
  if (ready > 0 && ready >= wanted) return;
  report.Fail(absl::StrCat("the CNI plugin is ready on ", ready, " of ", wanted, " nodes"),
              "see `kubectl -n " + system + " describe daemonset outrider-cni` and its pods' logs");
}

}  // namespace

void CheckController(const Survey& survey, Report& report) {
  if (!survey.is_installed) {
    if (absl::IsFailedPrecondition(survey.webhook.status())) {
      return report.Skip("the mesh is not installed, or you may not read its webhook");
    }
    if (!absl::IsNotFound(survey.webhook.status())) {
      return report.CouldNot("look for an install", survey.webhook.status());
    }
    return report.Skip("the mesh is not installed; `outrider install` prints its manifests");
  }
  const bool should_answer = CheckDeployment(survey, report);
  if (survey.replicas.ok()) {
    for (const Replica& replica : *survey.replicas) CheckReplica(survey, replica, report);
  } else {
    report.CouldNot("list the controller's pods", survey.replicas.status());
  }
  if (survey.settings.capture == "cni") CheckPlugin(survey, report);
  const absl::Status& call = survey.sidecars.status();
  // The checks of the webhook and the certificates report these two.
  if (!should_answer || !survey.webhook.ok() || absl::IsNotFound(survey.roots.status())) return;
  if (!call.ok() && !absl::IsPermissionDenied(call)) {
    report.Fail(
        std::string(call.message()),
        "see `kubectl -n " + survey.settings.its_namespace +
            " logs deployment/outrider-controller`, and let the API server reach its port 7692");
  }
  report.Pass("it is ready in " + survey.settings.its_namespace +
              ", and answers through the API server");
}

}  // namespace outrider::doctor
