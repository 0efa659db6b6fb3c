#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace outrider::identity {

// Why Kubernetes has refused a token as one for `audience`, as far as the token's own claims tell.
// Nothing in them is verified, so the result is fit only for an error message.
std::string ExplainRefusedToken(absl::string_view token, const std::string& audience,
                                absl::Time now);

}  // namespace outrider::identity
