// How an operator's commands reach the controller of a cluster.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "control/remote/login.h"
#include "control/rpc/control_client.h"

namespace outrider::remote {

// The one object of an install whose place does not depend on its namespace, and which names that.
inline constexpr char kWebhookPath[] =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/outrider";

// Of the Service that a MutatingWebhookConfiguration calls.
const std::string& ControllerNamespaceIn(const kube::Json& webhook);

// The PEM in a namespace's ConfigMap `outrider-trust`. NotFound if there is none.
absl::StatusOr<std::string> ReadRoots(kube::Api& api, const std::string& its_namespace);

// A target for any client of the controller's gRPC port. Its connections go through the API
// server's proxy, and inside that by TLS to a controller that the mesh's own roots vouch for; only
// that is shown the user's credentials. A cluster with no install is NotFound.
absl::StatusOr<rpc::ControlTarget> RouteToController(const std::shared_ptr<Login>& login);

}  // namespace outrider::remote
