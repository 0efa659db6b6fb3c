#include "control/controller/leader_link.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "proxy/log/log.h"

namespace outrider::controller {

namespace {

// Half of what a request may take. The rest of the changes go with the next relay.
constexpr size_t kRelayBytes = 512 << 10;

}  // namespace

LeaderLink::LeaderLink(rpc::FleetTarget target, std::string replica)
    : target_(std::move(target)), replica_(std::move(replica)) {
  target_.timeout = std::chrono::seconds(5);
}

absl::StatusOr<std::shared_ptr<rpc::FleetClient>> LeaderLink::ClientFor(const std::string& leader) {
  if (leader.empty()) return absl::UnavailableError("one is being elected");
  const std::lock_guard lock(mutex_);
  if (!client_ || target_.target.address != leader) {
    client_.reset();
    target_.target.address = leader;
    absl::StatusOr<std::unique_ptr<rpc::FleetClient>> client = rpc::FleetClient::Create(target_);
    if (!client.ok()) return client.status();
    client_ = *std::move(client);
  }
  return client_;
}

// The next call reads the token and the CA again.
absl::Status LeaderLink::Fail(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  client_.reset();
  return absl::UnavailableError(absl::StrCat("cannot reach the leader: ", status.message()));
}

void LeaderLink::Relay(const std::string& leader, rollout::Roster& roster) {
  if (leader != relayed_to_) relayed_.clear();
  v1::RelayRequest request;
  request.set_replica(replica_);
  request.set_whole(leader != relayed_to_);
  rollout::Roster::Streams told;
  size_t bytes = 0;
  for (const auto& [stream, sidecar] : roster.Local()) {
    const auto known = relayed_.extract(stream);
    if (bytes < kRelayBytes && (!known || known.mapped() != sidecar)) {
      bytes += ((*request.mutable_changed())[stream] = *sidecar).ByteSizeLong();
      told[stream] = sidecar;
    } else if (known) {
      told[stream] = known.mapped();
    } else {
      request.set_partial(true);
    }
  }
  for (const auto& [stream, sidecar] : relayed_) request.add_gone(stream);
  relayed_ = std::move(told);
  const absl::StatusOr<v1::RelayResponse> response = Call(leader, request);
  relayed_to_ = response.ok() ? leader : "";
  if (response.ok()) {
    for (const v1::OrderSidecarsRequest& order : response->orders()) roster.Order(order);
  } else if (response.status() != failure_) {
    Log(Severity::kWarning, "relay failed", {{"error", std::string(response.status().message())}});
  }
  failure_ = response.status();
}

}  // namespace outrider::controller
