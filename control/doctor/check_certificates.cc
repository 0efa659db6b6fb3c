#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "control/doctor/checks.h"
#include "control/kube/pages.h"
#include "control/x509/certificate.h"

namespace outrider::doctor {
namespace {

// As for the alert OutriderAuthorityExpiring.
bool IsOverdue(absl::Duration left, absl::Duration lifetime) {
  return left < std::min(lifetime / 4, absl::Hours(24 * 30));
}

std::string SeeLogs(const Survey& survey) {
  return "see `kubectl -n " + survey.settings.its_namespace +
         " logs deployment/outrider-controller`";
}

void CheckRoots(const Survey& survey, absl::Time now, Report& report) {
  const absl::StatusOr<x509::Certificates> roots = x509::ParseCertificates(*survey.roots);
  if (!roots.ok()) {
    return report.Fail(absl::StrCat("the ConfigMap outrider-trust: ", roots.status().message()),
                       "the controller rewrites it once it is ready; " + SeeLogs(survey));
  }
  const auto is_valid = [now](const x509::Certificate& root) { return root.CheckTime(now).ok(); };
  if (std::ranges::any_of(*roots, is_valid)) return;
  report.Fail(absl::StrCat("no root is valid: ", roots->back().CheckTime(now).message()),
              "the controller replaces it once it is ready; " + SeeLogs(survey));
}

// A pod cannot start without its namespace's copy. What a copy holds lags during a rotation.
void CheckCopies(const Survey& survey, Report& report) {
  std::set<std::string> having;
  const auto listed = kube::ListPages(
      survey.api, survey.InScope("configmaps?fieldSelector=metadata.name%3Doutrider-trust"),
      [&having](const kube::Json& copy) {
        if (kube::TextAt(copy, {"data", "ca.crt"}).empty()) return;
        having.insert(kube::TextAt(copy, {"metadata", "namespace"}));
      });
  if (!listed.ok()) return report.CouldNot("list the copies of the roots", listed.status());
  std::vector<std::string> lacking = survey.MeshedNamespaces();
  std::erase_if(lacking, [&having](const std::string& name) { return having.contains(name); });
  if (lacking.empty()) return;
  report.Fail(
      "the ConfigMap outrider-trust is missing from " + SomeOf(lacking),
      "let the controller write it, which a quota or a policy may forbid; " + SeeLogs(survey));
}

// Returns what to say if all is well.
std::string CheckAuthority(const Survey& survey, const Replica& replica, absl::Time now,
                           Report& report) {
  const std::string& secret = survey.settings.issuer_secret;
  const std::string advice =
      secret.empty() ? SeeLogs(survey)
                     : absl::StrCat("renew or mend the Secret ", secret, "; ", SeeLogs(survey));
  if (replica.Metric("outrider_controller_authority_failing{part=\"state\"}") == 1) {
    report.Fail("replica " + replica.name + " cannot read or renew its certificate authority",
                advice);
  }
  std::string expiries;
  for (const char* name : {"root", "issuer"}) {
    const std::string labels = absl::StrCat("_seconds{certificate=\"", name, "\"}");
    const auto expiry = replica.Metric("outrider_controller_certificate_expiry_timestamp" + labels);
    const auto lifetime = replica.Metric("outrider_controller_certificate_lifetime" + labels);
    if (!expiry || !lifetime) continue;
    const absl::Time end = absl::UnixEpoch() + absl::Seconds(*expiry);
    const std::string fact = absl::StrCat("the ", name, end > now ? " expires at " : " expired at ",
                                          x509::Timestamp(end));
    if (IsOverdue(end - now, absl::Seconds(*lifetime))) {
      report.Fail(fact + ", and has not been replaced", advice);
    }
    absl::StrAppend(&expiries, expiries.empty() ? "" : ", and ", fact);
  }
  return expiries;
}

}  // namespace

void CheckCertificates(const Survey& survey, Report& report) {
  if (absl::IsNotFound(survey.roots.status())) {
    return report.Fail("the controller has published no roots", "get it ready; " + SeeLogs(survey));
  }
  if (!survey.roots.ok()) return report.CouldNot("read the roots", survey.roots.status());
  const absl::Time now = survey.now.value_or(absl::Now());
  CheckRoots(survey, now, report);
  CheckCopies(survey, report);
  std::string expiries;
  for (const Replica& replica : survey.replicas.value_or(std::vector<Replica>())) {
    // The replicas share one authority, so the first that has a fault speaks for all.
    if (!replica.metrics.ok()) continue;
    expiries = CheckAuthority(survey, replica, now, report);
    if (report.has_failed()) return;
  }
  if (expiries.empty())
    report.Skip("the issuer's expiry is in the replicas' metrics, which were not read");
  report.Pass(expiries.empty() ? "a root is valid" : expiries);
}

}  // namespace outrider::doctor
