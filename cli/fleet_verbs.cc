#include "cli/fleet_verbs.h"

#include "control/config/quantity.h"
#include "control/config/wording.h"

namespace outrider {

absl::StatusOr<uint32_t> ParsePositive(const char* flag, const std::string& text) {
  const absl::StatusOr<int64_t> count = config::ParseCount(text);
  if (count.ok() && *count >= 1 && *count <= UINT32_MAX) return static_cast<uint32_t>(*count);
  return config::Invalid(flag, ": must be a number from 1 up, not ", config::Quoted(text));
}

v1::ListSidecarsRequest SidecarsIn(const std::string& its_namespace) {
  v1::ListSidecarsRequest request;
  request.set_namespace_(its_namespace);
  return request;
}

v1::ListPoliciesRequest PoliciesCalled(const rollout::PolicySet::Key& key) {
  v1::ListPoliciesRequest request;
  request.set_namespace_(key.first);
  request.set_name(key.second);
  return request;
}

}  // namespace outrider
