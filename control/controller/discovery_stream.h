#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include "control/controller/desk.h"

namespace outrider::controller {

// Takes a call to `Discover` of api/discovery.proto. The result deletes itself.
grpc::ServerGenericBidiReactor* NewDiscoveryStream(Desk& desk, grpc::CallbackServerContext& call);

}  // namespace outrider::controller
