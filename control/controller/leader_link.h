#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "control/controller/rollout/roster.h"
#include "control/rpc/fleet_client.h"

namespace outrider::controller {

// A follower's connection to the leader, for the calls that need every sidecar, since only the
// leader sees them all.
class LeaderLink {
 public:
  // `target` lacks only an address. `replica` is this one's id.
  LeaderLink(rpc::FleetTarget target, std::string replica);

  // Any thread may call. Every failure is Unavailable: the caller has done nothing wrong.
  template <typename Request>
  auto Call(const std::string& leader, const Request& request)
      -> decltype(std::declval<rpc::FleetClient>().Call(request)) {
    const absl::StatusOr<std::shared_ptr<rpc::FleetClient>> client = ClientFor(leader);
    if (!client.ok()) return Fail(client.status());
    auto response = (*client)->Call(request);
    if (!response.ok()) return Fail(response.status());
    return response;
  }

  // Tells the leader what has changed among this replica's sidecars, and passes its orders on to
  // them. For one thread.
  void Relay(const std::string& leader, rollout::Roster& roster);

 private:
  absl::StatusOr<std::shared_ptr<rpc::FleetClient>> ClientFor(const std::string& leader);
  absl::Status Fail(const absl::Status& status);

  std::mutex mutex_;
  rpc::FleetTarget target_;
  std::shared_ptr<rpc::FleetClient> client_;

  const std::string replica_;
  std::string relayed_to_;  // Empty after a failure.
  rollout::Roster::Streams relayed_;
  absl::Status failure_;
};

}  // namespace outrider::controller
