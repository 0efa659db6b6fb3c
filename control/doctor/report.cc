#include "control/doctor/report.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace outrider::doctor {

void Report::Fail(std::string message, std::string advice) {
  has_failed_ = true;
  on_finding_({check_, Finding::Result::kFailed, std::move(message), std::move(advice)});
}

void Report::Skip(std::string message) {
  on_finding_({check_, Finding::Result::kSkipped, std::move(message)});
}

void Report::Pass(std::string message) {
  if (!has_failed_) on_finding_({check_, Finding::Result::kOk, std::move(message)});
}

void Report::CouldNot(const std::string& step, const absl::Status& status) {
  if (absl::IsFailedPrecondition(status)) return Skip("you may not " + step);
  Fail(absl::StrCat("cannot ", step, ": ", status.message()),
       "see whether kubectl can, and run this again");
}

std::string Counted(size_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string SomeOf(const std::vector<std::string>& names) {
  constexpr size_t kMaxNames = 5;
  const size_t shown = std::min(names.size(), kMaxNames);
  std::string text = absl::StrJoin(names.begin(), names.begin() + shown, ", ");
  if (shown < names.size()) absl::StrAppend(&text, " and ", names.size() - shown, " more");
  return text;
}

}  // namespace outrider::doctor
