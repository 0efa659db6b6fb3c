// What the servers and clients of the control API and of the fleet all need of gRPC.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/author.h"
#include "control/control_client.h"
#include "control/control_server.h"

namespace outrider {

grpc::Status ToGrpc(const absl::Status& status);

// The caller's certificate and address, and who it says that it is.
Author AuthorOf(const grpc::ServerContextBase& context);

// Finds out, with no thread started, whether a server could listen so, and says why better than
// gRPC. `tls_needed` names what an address beyond loopback needs, for the error if it has no TLS.
absl::Status CheckGrpcPort(const ControlSettings& settings, absl::string_view tls_needed);

enum class ClientCertificate : bool { kOptional, kRequired };

struct GrpcServer {
  std::unique_ptr<grpc::Server> server;
  std::string address;  // As bound.
};

// Serves the service called `service_name`, which `prepare` registers, with reflection and health.
absl::StatusOr<GrpcServer> StartGrpcServer(const ControlSettings& settings, ClientCertificate need,
                                           const char* service_name,
                                           absl::FunctionRef<void(grpc::ServerBuilder&)> prepare);

// Errors name the address or the TLS file that is wrong. It connects at the first call.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const ControlTarget& target,
                                                           grpc::ChannelArguments arguments = {});

// Whether a call failed because nothing listens at its address.
bool IsRefusedConnection(const grpc::Status& status);

}  // namespace outrider
