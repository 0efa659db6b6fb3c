// The packet filter's rules that send a pod's connections to its sidecar.
#pragma once

#include "absl/status/status.h"
#include "control/capture/plan.h"

namespace outrider::capture {

// The sidecar's own connections are exempt, so they cannot show whether there are rules. Only its
// connections to this address are redirected, to the same port of 127.0.0.1.
inline constexpr Ip kProofAddress = Ip::V4(127, 76, 90, 78);

// Sets the table `inet outrider` in the calling thread's network namespace, in place of any that
// is there. It needs CAP_NET_ADMIN.
absl::Status InstallRules(const Plan& plan);

}  // namespace outrider::capture
