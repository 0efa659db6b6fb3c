#pragma once

#include <stop_token>
#include <thread>

#include "control/rpc/fleet_client.h"
#include "control/sidecar/agent.h"

namespace outrider::sidecar {

struct SubscriptionSettings {
  rpc::FleetTarget controller;
  Enrolment enrolment;
};

// Keeps one stream open to the controller, on a thread of its own. The proxy serves nothing until
// its first policies have come, and after that serves what it has when there is no controller. Each
// attempt reads the TLS files and the token afresh.
class Subscription {
 public:
  // The last three outlive this.
  Subscription(SubscriptionSettings settings, server::Server& server, LiveConfig& config,
               ControlApi& api);

 private:
  void Run(const std::stop_token& stop);
  absl::Status Follow(const std::stop_token& stop);

  const rpc::FleetTarget controller_;
  Agent agent_;
  absl::Status failure_;  // Why the last stream ended; OK once a new one has brought a command.
  std::jthread thread_;
};

}  // namespace outrider::sidecar
