#pragma once

#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "control/rpc/fleet_client.h"

namespace outrider::rpc {

// The one connection that all of a sidecar's streams and calls share. Any thread may call.
class ControllerConnection {
 public:
  explicit ControllerConnection(FleetTarget target);

  // Runs `call`, and returns what it does. After a failure, the next call reads the TLS files again
  // and makes a new connection, which may reach another replica. Streams that are open go on.
  absl::Status Use(absl::FunctionRef<absl::Status(FleetClient&)> call);

  const FleetTarget& target() const { return target_; }

 private:
  const FleetTarget target_;
  std::mutex mutex_;
  std::shared_ptr<FleetClient> client_;
};

}  // namespace outrider::rpc
