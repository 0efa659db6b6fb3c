// The authority's state as the JSON that its Secret holds.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/controller/identity/rotation.h"

namespace outrider::identity {

std::string FormatState(const AuthorityState& state);

// FailedPrecondition if a later release has written it, and InvalidArgument if it is damaged.
absl::StatusOr<AuthorityState> ParseState(absl::string_view text);

}  // namespace outrider::identity
