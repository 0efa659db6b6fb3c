#include "control/rpc/controller_connection.h"

#include <utility>

namespace outrider::rpc {

ControllerConnection::ControllerConnection(FleetTarget target) : target_(std::move(target)) {}

absl::Status ControllerConnection::Use(absl::FunctionRef<absl::Status(FleetClient&)> call) {
  std::unique_lock lock(mutex_);
  if (!client_) {
    absl::StatusOr<std::unique_ptr<FleetClient>> created = FleetClient::Create(target_);
    if (!created.ok()) return created.status();
    client_ = *std::move(created);
  }
  const std::shared_ptr<FleetClient> client = client_;
  lock.unlock();
  absl::Status status = call(*client);
  lock.lock();
  if (!status.ok() && client_ == client) client_.reset();
  lock.unlock();
  return status;
}

}  // namespace outrider::rpc
