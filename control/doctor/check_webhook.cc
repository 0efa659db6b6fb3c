#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "control/capture/plan.h"
#include "control/doctor/checks.h"

namespace outrider::doctor {
namespace {

constexpr size_t kMaxTrials = 100;

// The `restricted` profile takes it, so a refusal is for what the mesh has added.
constexpr char kTrialPod[] = R"json({
  "metadata": {"generateName": "outrider-doctor-"},
  "spec": {
    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [{
      "name": "app",
      "image": "outrider.invalid/never-pulled",
      "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
      "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}
    }]
  }
})json";

enum class Trial : uint8_t { kMeshed, kNotMeshed, kUnreachable };

Trial TryPod(const Survey& survey, const std::string& its_namespace, Report& report) {
  const absl::StatusOr<kube::Json> pod =
      survey.api.Call({.method = "POST",
                       .target = "/api/v1/namespaces/" + its_namespace + "/pods?dryRun=All",
                       .body = kTrialPod,
                       .timeout = std::chrono::seconds(40)});
  const std::string subject = "a new pod in " + its_namespace;
  if (pod.ok()) {
    if (!kube::TextAt(*pod, {"metadata", "annotations", capture::kPlanAnnotation}).empty()) {
      return Trial::kMeshed;
    }
    report.Fail(subject + " would start without a sidecar", kReapply);
    return Trial::kNotMeshed;
  }
  const absl::string_view refusal = pod.status().message();
  const std::string refused = absl::StrCat(subject, " would be refused: ", refusal);
  const bool is_ours = absl::StrContains(refusal, "webhook \"inject.outrider.internal\"");
  if (is_ours && absl::StrContains(refusal, "failed calling")) {
    report.Fail(refused, "get the controller ready, and let the API server reach its port 7694");
    return Trial::kUnreachable;
  }
  if (is_ours || absl::StrContains(refusal, "PodSecurity")) {
    report.Fail(
        refused,
        "install with --capture cni, or give the namespace the Pod Security level privileged");
  } else {
    report.Skip(absl::StrCat("cannot try ", subject, ": ", refusal));
  }
  return Trial::kNotMeshed;
}

}  // namespace

void CheckWebhook(const Survey& survey, Report& report) {
  if (absl::IsNotFound(survey.webhook.status())) {
    return report.Fail("there is no MutatingWebhookConfiguration outrider, so no new pod is meshed",
                       kReapply);
  }
  if (!survey.webhook.ok()) return report.CouldNot("read the webhook", survey.webhook.status());
  for (const kube::Json& hook : kube::ArrayAt(*survey.webhook, {"webhooks"})) {
    if (kube::TextAt(hook, {"failurePolicy"}) != "Fail") {
      report.Fail("its failurePolicy is not Fail, so pods start unmeshed while it is down",
                  kReapply);
    }
    if (kube::TextAt(hook, {"clientConfig", "caBundle"}).empty()) {
      report.Fail("it has no caBundle, which the controller sets",
                  "get the controller ready, and keep your GitOps tool from resetting that field");
    }
  }
  const std::vector<std::string> namespaces = survey.MeshedNamespaces();
  if (namespaces.empty()) return report.Skip("there is no labelled namespace to try a pod in");
  std::vector<std::string> meshed;
  for (size_t i = 0; i < namespaces.size() && i < kMaxTrials; ++i) {
    const Trial trial = TryPod(survey, namespaces[i], report);
    if (trial == Trial::kUnreachable) return;
    if (trial == Trial::kMeshed) meshed.push_back(namespaces[i]);
  }
  if (namespaces.size() > kMaxTrials) {
    report.Skip(absl::StrCat("only ", kMaxTrials, " namespaces were tried; pass -n for another"));
  }
  if (!meshed.empty()) report.Pass("a new pod gets a sidecar in " + SomeOf(meshed));
}

}  // namespace outrider::doctor
