#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "control/doctor/checks.h"
#include "control/kube/pages.h"

namespace outrider::doctor {
namespace {

// Well inside the time by which certificates are backdated.
constexpr absl::Duration kMaxSkew = absl::Minutes(1);

std::optional<absl::Time> TimeAt(const kube::Json& object, kube::FieldPath path) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, kube::TextAt(object, path), &time, nullptr)) return {};
  return time;
}

// A kubelet writes its own time into its Lease, and the API server records when it did so.
std::optional<absl::Duration> NodeClockAhead(const kube::Json& lease) {
  const std::optional<absl::Time> claimed = TimeAt(lease, {"spec", "renewTime"});
  for (const kube::Json& write : kube::ArrayAt(lease, {"metadata", "managedFields"})) {
    if (kube::FieldAt(write, {"fieldsV1", "f:spec", "f:renewTime"}).is_null()) continue;
    const std::optional<absl::Time> seen = TimeAt(write, {"time"});
    if (claimed && seen) return *claimed - *seen;
  }
  return std::nullopt;
}

std::string DescribeSkew(absl::Duration ahead) {
  return absl::FormatDuration(absl::Trunc(absl::AbsDuration(ahead), absl::Seconds(1))) +
         (ahead > absl::ZeroDuration() ? " ahead" : " behind");
}

}  // namespace

void CheckClocks(const Survey& survey, Report& report) {
  if (!survey.now.ok()) return report.CouldNot("read the API server's clock", survey.now.status());
  if (absl::AbsDuration(survey.own_clock_ahead) > kMaxSkew) {
    report.Fail(
        "beside the API server's, this machine's clock is " + DescribeSkew(survey.own_clock_ahead),
        "set both by NTP, or this machine may refuse the controller's new certificates");
  }
  size_t count = 0;
  std::vector<std::string> wrong;
  const auto listed =
      kube::ListPages(survey.api, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
                      [&](const kube::Json& lease) {
                        const std::optional<absl::Duration> ahead = NodeClockAhead(lease);
                        if (!ahead) return;
                        ++count;
                        if (absl::AbsDuration(*ahead) <= kMaxSkew) return;
                        wrong.push_back(absl::StrCat(NameOf(lease), " is ", DescribeSkew(*ahead)));
                      });
  if (!listed.ok()) return report.CouldNot("list the nodes' Leases", listed.status());
  if (!wrong.empty()) {
    report.Fail("beside the API server's clock, node " + SomeOf(wrong),
                "set the nodes' clocks by NTP, or their pods may refuse each other's certificates");
  }
  if (count == 0) return report.Skip("no node has reported its time yet");
  report.Pass(absl::StrCat("this machine and ", Counted(count, "node"), " keep within ",
                           absl::FormatDuration(kMaxSkew), " of the API server"));
}

}  // namespace outrider::doctor
