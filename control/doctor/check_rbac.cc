// Both halves read the manifests of `outrider install`, so there is no second list of rights.
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "control/doctor/checks.h"
#include "control/kube/reviews.h"
#include "control/yaml/node.h"

namespace outrider::doctor {
namespace {

// The plurals of the install's kinds are all regular.
std::string PathOf(const yaml::Node& object) {
  const std::string& version = object["apiVersion"].text;
  const std::string& its_namespace = object["metadata"]["namespace"].text;
  std::string plural = absl::AsciiStrToLower(object["kind"].text) + "s";
  if (absl::EndsWith(plural, "ys")) plural.replace(plural.size() - 2, 2, "ies");
  return absl::StrCat(version == "v1" ? "/api/" : "/apis/", version,
                      its_namespace.empty() ? "" : "/namespaces/", its_namespace, "/", plural, "/",
                      object["metadata"]["name"].text);
}

// A dry run meets all that the real one would: RBAC, its rule against escalation, and admission.
void CheckInstaller(const Survey& survey, Report& report) {
  const std::string manifests = controller::InstallManifests(survey.settings);
  std::vector<std::string> refused;
  absl::Status first;
  for (const absl::string_view text : absl::StrSplit(manifests, "\n---\n")) {
    const yaml::Node object = yaml::Node::Literal(text);
    const absl::Status status =
        survey.api
            .Call({.method = "PATCH",
                   .target = PathOf(object) + "?dryRun=All&force=true&fieldManager=kubectl",
                   .body = std::string(text),
                   .content_type = "application/apply-patch+yaml"})
            .status();
    // What is not found is a namespace or a role that the real run would have made by then.
    if (status.ok() || absl::IsNotFound(status)) continue;
    if (absl::IsUnavailable(status)) return report.CouldNot("try the install", status);
    first.Update(status);
    refused.push_back(object["kind"].text + " " + object["metadata"]["name"].text);
  }
  if (!refused.empty()) {
    report.Fail(absl::StrCat("you could not apply ", SomeOf(refused), "; ", first.message()),
                "install as a user who has the ClusterRole cluster-admin, and exempt Outrider "
                "from any admission policy that refuses it");
  }
  report.Pass("a dry run of the install is accepted");
}

void AddAccesses(const yaml::Node& rule, const std::string& its_namespace,
                 std::vector<kube::Access>& accesses) {
  std::vector<yaml::Node> names = rule["resourceNames"].children.Copy();
  if (names.empty()) names.emplace_back();
  for (const yaml::Node& resource : rule["resources"].children) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(resource.text, '/');
    for (const yaml::Node& verb : rule["verbs"].children) {
      for (const yaml::Node& name : names) {
        accesses.push_back({.verb = verb.text,
                            .group = rule["apiGroups"].children.all().front().text,
                            .resource = parts.first,
                            .subresource = parts.second,
                            .its_namespace = its_namespace,
                            .name = name.text});
      }
    }
  }
}

std::vector<kube::Access> ControllersRights(const controller::InstallSettings& found) {
  // Only what decides the rights is taken from the cluster, and only if a flag could have said it.
  controller::InstallSettings settings = {.its_namespace = found.its_namespace,
                                          .capture = found.capture == "cni" ? "cni" : "init",
                                          .issuer_secret = found.issuer_secret};
  if (!settings.Validate().ok()) settings.issuer_secret.clear();
  const std::string manifests = controller::InstallManifests(settings);
  std::vector<kube::Access> accesses;
  for (const absl::string_view text : absl::StrSplit(manifests, "\n---\n")) {
    const yaml::Node role = yaml::Node::Literal(text);
    if (role["metadata"]["name"].text != "outrider-controller") continue;
    for (const yaml::Node& rule : role["rules"].children) {
      AddAccesses(rule, role["metadata"]["namespace"].text, accesses);
    }
  }
  return accesses;
}

void CheckControllersAccount(const Survey& survey, Report& report) {
  const std::string& system = survey.settings.its_namespace;
  const kube::User account = {.name = "system:serviceaccount:" + system + ":outrider-controller",
                              .groups = {"system:authenticated", "system:serviceaccounts",
                                         "system:serviceaccounts:" + system}};
  std::vector<std::string> lacking;
  for (const kube::Access& access : ControllersRights(survey.settings)) {
    const absl::StatusOr<bool> allowed = kube::ReviewAccess(survey.api, account, access);
    if (!allowed.ok()) return report.CouldNot("review the controller's rights", allowed.status());
    if (*allowed) continue;
    lacking.push_back(absl::StrCat(access.verb, " ", access.resource,
                                   access.subresource.empty() ? "" : "/", access.subresource,
                                   access.name.empty() ? "" : " ", access.name));
  }
  if (!lacking.empty()) report.Fail("the controller may not " + SomeOf(lacking), kReapply);
  report.Pass("the controller has the rights that it needs");
}

}  // namespace

void CheckRbac(const Survey& survey, Report& report) {
  survey.is_installed ? CheckControllersAccount(survey, report) : CheckInstaller(survey, report);
}

}  // namespace outrider::doctor
