#pragma once

#include "control/controller/desk.h"

namespace outrider::controller {

// Serves one call of api/identity.proto. The result deletes itself.
grpc::ServerGenericBidiReactor* NewCertificateCall(Desk& desk,
                                                   grpc::CallbackServerContext& context);

}  // namespace outrider::controller
