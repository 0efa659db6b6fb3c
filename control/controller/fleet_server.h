#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "control/controller/controller.h"
#include "control/sidecar/control_server.h"

namespace outrider::fleet {

// Serves a Controller over gRPC, on threads of its own. A call takes none while it waits for
// its caller.
class FleetServer {
 public:
  static constexpr size_t kMaxStrangers = 256;

  // As ControlServer's, but a client CA is optional.
  static absl::Status Check(const ControlSettings& settings);

  // `controller` outlives the result. `max_strangers` is as for GrpcPort.
  static absl::StatusOr<std::unique_ptr<FleetServer>> Start(const ControlSettings& settings,
                                                            size_t max_strangers,
                                                            Controller& controller);

  // Ends every stream.
  ~FleetServer();

  // As bound.
  const std::string& address() const;

 private:
  struct Running;  // Keeps gRPC's headers out of this one.

  explicit FleetServer(std::unique_ptr<Running> running);

  const std::unique_ptr<Running> running_;
};

}  // namespace outrider::fleet
