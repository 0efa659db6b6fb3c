#include "control/config/fleet/revisions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace outrider::fleet {

bool SameRevisions(const RevisionIds& a, const RevisionIds& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& x, const auto& y) {
    return x.number() == y.number() && x.uid() == y.uid();
  });
}

std::string FormatRevisions(const RevisionIds& ids) {
  return absl::StrJoin(ids, ",", [](std::string* text, const v1::RevisionId& id) {
    absl::StrAppend(text, id.policy(), "@", id.number());
  });
}

void AddTally(const v1::RequestTally& tally, v1::RequestTally& sum) {
  sum.set_requests(sum.requests() + tally.requests());
  sum.set_errors(sum.errors() + tally.errors());
}

}  // namespace outrider::fleet
