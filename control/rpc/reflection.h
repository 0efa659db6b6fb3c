// gRPC's reflection service. The library's own holds a thread for as long as a caller keeps its
// stream open, and anybody may open one.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

namespace outrider::rpc {

inline constexpr char kReflectionMethod[] =
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

// Serves one stream, for a server that has the service `service_name`, health and reflection. It
// deletes itself.
grpc::ServerGenericBidiReactor* NewReflectionStream(const char* service_name);

}  // namespace outrider::rpc
