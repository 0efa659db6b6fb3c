#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "control/rpc/port_settings.h"

namespace outrider::rpc {

// Credentials that follow `settings.supply_certificates`, which must give at least one, and the
// client CA file. Keep them for as long as the server.
std::shared_ptr<grpc::ServerCredentials> NewSuppliedCredentials(
    const PortSettings& settings, grpc_ssl_client_certificate_request_type request);

}  // namespace outrider::rpc
