#include "control/doctor/survey.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "control/config/fleet/policy.h"
#include "control/kube/pages.h"
#include "control/kube/reviews.h"
#include "control/remote/controller_route.h"
#include "control/rpc/fleet_client.h"

namespace outrider::doctor {
namespace {

void ReadClocks(Survey& survey) {
  const absl::Time sent = absl::Now();
  survey.now = kube::ReadServerTime(survey.api);
  if (!survey.now.ok()) return;
  survey.own_clock_ahead = std::clamp(absl::ZeroDuration(), sent - *survey.now,
                                      std::max(sent, absl::Now()) - *survey.now);
}

absl::StatusOr<std::map<std::string, std::string>> ReadLabels(kube::Api& api,
                                                              const std::string& only) {
  std::map<std::string, std::string> labels;
  const auto add = [&labels](const kube::Json& object) {
    const kube::Json& label = kube::FieldAt(object, {"metadata", "labels", kInjectLabel});
    if (!label.is_null() && kube::TextAt(object, {"status", "phase"}) != "Terminating") {
      labels[NameOf(object)] = kube::TextAt(label, {});
    }
  };
  absl::Status status;
  if (only.empty()) {
    status = kube::ListPages(api, "/api/v1/namespaces", add).status();
  } else {
    const absl::StatusOr<kube::Json> one = api.Call({.target = "/api/v1/namespaces/" + only});
    if (one.ok()) add(*one);
    status = one.status();
  }
  if (!status.ok()) return status;
  return labels;
}

// Empty if there is no sign of an install. The binding finds one whose webhook is missing.
std::string FindControllerNamespace(const Survey& survey) {
  if (survey.webhook.ok()) return remote::ControllerNamespaceIn(*survey.webhook);
  const kube::Json binding =
      survey.api
          .Call({.target = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/"
                           "outrider-controller"})
          .value_or(kube::Json());
  const kube::Json::array_t& subjects = kube::ArrayAt(binding, {"subjects"});
  return subjects.empty() ? "" : kube::TextAt(subjects.front(), {"namespace"});
}

void ReadSettings(const kube::Json& deployment, controller::InstallSettings& settings) {
  settings.image = FlagOf(deployment, "sidecar-image");
  settings.capture = FlagOf(deployment, "capture");
  settings.issuer_secret = FlagOf(deployment, "issuer-secret");
}

absl::StatusOr<std::vector<Replica>> ReadReplicas(const Survey& survey) {
  std::vector<Replica> replicas;
  const auto listed = kube::ListPages(
      survey.api,
      survey.InSystem("pods?labelSelector=app.kubernetes.io/name%3Doutrider-controller"),
      [&replicas](const kube::Json& pod) {
        if (!kube::TextAt(pod, {"metadata", "deletionTimestamp"}).empty()) return;
        replicas.push_back(
            {.name = NameOf(pod),
             .pod = pod,
             .is_ready = kube::TextAt(ConditionOf(pod, "Ready"), {"status"}) == "True"});
      });
  if (!listed.ok()) return listed.status();
  for (Replica& replica : replicas) {
    if (replica.is_ready) replica.metrics = survey.Ask(replica, "/metrics");
  }
  return replicas;
}

absl::StatusOr<v1::ListSidecarsResponse> ReadSidecars(const std::shared_ptr<remote::Login>& login,
                                                      const Survey& survey) {
  const absl::StatusOr<rpc::ControlTarget> target = remote::RouteToController(login);
  if (!target.ok()) return target.status();
  const auto client = rpc::FleetClient::Create({.target = *target});
  if (!client.ok()) return client.status();
  v1::ListSidecarsRequest request;
  request.set_namespace_(survey.scope.its_namespace);
  // Just after an upgrade, the replicas may still be choosing a leader.
  constexpr absl::Duration kElectionPatience = absl::Seconds(15);
  const bool has_none_ready =
      survey.replicas.ok() && std::ranges::none_of(*survey.replicas, &Replica::is_ready);
  const absl::Time deadline = absl::Now() + kElectionPatience;
  while (true) {
    absl::StatusOr<v1::ListSidecarsResponse> list = (*client)->Call(request);
    if (!absl::IsUnavailable(list.status()) || has_none_ready || absl::Now() > deadline)
      return list;
    absl::SleepFor(absl::Milliseconds(500));
  }
}

}  // namespace

const std::string& NameOf(const kube::Json& object) {
  return kube::TextAt(object, {"metadata", "name"});
}

const kube::Json& ConditionOf(const kube::Json& object, const char* type) {
  for (const kube::Json& condition : kube::ArrayAt(object, {"status", "conditions"})) {
    if (kube::TextAt(condition, {"type"}) == type) return condition;
  }
  static const kube::Json kNone;
  return kNone;
}

std::string FlagOf(const kube::Json& deployment, const std::string& name) {
  for (const kube::Json& container :
       kube::ArrayAt(deployment, {"spec", "template", "spec", "containers"})) {
    for (const kube::Json& argument : kube::ArrayAt(container, {"args"})) {
      absl::string_view text = kube::TextAt(argument, {});
      if (absl::ConsumePrefix(&text, "--" + name + "=")) return std::string(text);
    }
  }
  return "";
}

std::optional<double> Replica::Metric(const std::string& series) const {
  const std::string start = "\n" + series + " ";
  const size_t found = metrics.ok() ? metrics->find(start) : std::string::npos;
  if (found == std::string::npos) return std::nullopt;
  const absl::string_view rest = absl::string_view(*metrics).substr(found + start.size());
  double value = 0;
  if (!absl::SimpleAtod(rest.substr(0, rest.find('\n')), &value)) return std::nullopt;
  return value;
}

Survey Survey::Take(const std::shared_ptr<remote::Login>& login, const Scope& scope) {
  Survey survey = {.api = login->api(), .scope = scope};
  ReadClocks(survey);
  survey.labels = ReadLabels(survey.api, scope.its_namespace);
  if (scope.its_namespace.empty() && !scope.all_namespaces) {
    survey.scope.all_namespaces = !absl::IsFailedPrecondition(survey.labels.status());
    if (!survey.scope.all_namespaces) {
      survey.scope.its_namespace = login->context().its_namespace;
      survey.labels = ReadLabels(survey.api, survey.scope.its_namespace);
    }
  }

  survey.webhook = survey.api.Call({.target = remote::kWebhookPath});
  const std::string system = FindControllerNamespace(survey);
  survey.is_installed = fleet::ValidateNamespace(system).ok();
  if (!survey.is_installed) return survey;
  survey.settings.its_namespace = system;
  survey.deployment = survey.api.Call(
      {.target = "/apis/apps/v1/namespaces/" + system + "/deployments/outrider-controller"});
  if (survey.deployment.ok()) ReadSettings(*survey.deployment, survey.settings);
  survey.replicas = ReadReplicas(survey);
  survey.roots = remote::ReadRoots(survey.api, system);
  survey.sidecars = ReadSidecars(login, survey);
  return survey;
}

std::string Survey::InSystem(const std::string& collection) const {
  return absl::StrCat("/api/v1/namespaces/", settings.its_namespace, "/", collection);
}

std::string Survey::InScope(const std::string& collection) const {
  if (scope.all_namespaces) return "/api/v1/" + collection;
  return absl::StrCat("/api/v1/namespaces/", scope.its_namespace, "/", collection);
}

// The webhook's selector leaves out the last two.
bool Survey::IsMeshed(const std::string& its_namespace) const {
  return labels.ok() && labels->contains(its_namespace) && labels->at(its_namespace) == "enabled" &&
         its_namespace != "kube-system" && its_namespace != settings.its_namespace;
}

std::vector<std::string> Survey::MeshedNamespaces() const {
  std::vector<std::string> names;
  if (!labels.ok()) return names;
  for (const auto& [name, value] : *labels) {
    if (IsMeshed(name)) names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::string> Survey::Ask(const Replica& replica, const char* path) const {
  return api.CallForText(
      {.target = InSystem(absl::StrCat("pods/", replica.name, ":7693/proxy", path))});
}

}  // namespace outrider::doctor
