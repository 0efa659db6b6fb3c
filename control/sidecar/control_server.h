#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "control/rpc/port_settings.h"
#include "control/sidecar/control_api.h"

namespace outrider::sidecar {

// Serves a ControlApi over gRPC, with reflection and health, on threads of its own.
class ControlServer {
 public:
  // Finds out, with no thread started, whether `Start` would fail, and says why better than gRPC.
  // An address beyond loopback without mutual TLS is InvalidArgument.
  static absl::Status Check(const rpc::PortSettings& settings);

  // `api` outlives the result.
  static absl::StatusOr<std::unique_ptr<ControlServer>> Start(const rpc::PortSettings& settings,
                                                              ControlApi& api);

  // Gives calls in progress a moment to finish, then cancels them.
  ~ControlServer();

  // The address that was bound, with the real port in place of 0.
  const std::string& address() const;

 private:
  struct Running;  // Keeps gRPC's headers out of this one.

  explicit ControlServer(std::unique_ptr<Running> running);

  const std::unique_ptr<Running> running_;
};

}  // namespace outrider::sidecar
