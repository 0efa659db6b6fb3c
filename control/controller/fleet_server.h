#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "control/controller/certifier.h"
#include "control/controller/controller.h"
#include "control/rpc/port_settings.h"

namespace outrider::controller {

// Serves a Controller over gRPC, on threads of its own. A call holds no thread while it waits for
// its caller.
class FleetServer {
 public:
  static constexpr size_t kMaxStrangers = 256;

  // Finds out, with no thread started, whether `Start` would fail. An address beyond loopback needs
  // TLS, but no client CA.
  static absl::Status Check(const rpc::PortSettings& settings);

  // The last two outlive the result, and `certifier` is null without a mesh. `max_strangers` is
  // as for GrpcPort.
  static absl::StatusOr<std::unique_ptr<FleetServer>> Start(const rpc::PortSettings& settings,
                                                            size_t max_strangers,
                                                            Controller& controller,
                                                            Certifier* certifier);

  // Ends every stream.
  ~FleetServer();

  // The address that was bound, with the real port in place of 0.
  const std::string& address() const;

 private:
  struct Running;  // Keeps gRPC's headers out of this one.

  explicit FleetServer(std::unique_ptr<Running> running);

  const std::unique_ptr<Running> running_;
};

}  // namespace outrider::controller
