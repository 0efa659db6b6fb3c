#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "control/kube/reviews.h"

namespace outrider::controller {

// Who the API server would take the holder of a client certificate for. `chain` is PEM, with that
// certificate first. Kubernetes has no review for this, so like the kubelet and extension servers
// it verifies the chain itself, by the CA that the API server publishes for the purpose.
//
// A refusal is Unauthenticated, and any other error is Unavailable.
absl::StatusOr<kube::User> CertifiedUser(kube::Api& api, const std::string& chain);

}  // namespace outrider::controller
