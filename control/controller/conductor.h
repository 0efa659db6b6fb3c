#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "control/controller/leader_link.h"
#include "control/controller/rollout/roster.h"
#include "control/controller/store.h"

namespace outrider::controller {

// A replica's thread, which moves rollouts on while the replica leads, and relays to the leader
// while it does not.
class Conductor {
 public:
  // All three outlive this.
  Conductor(Store& store, rollout::Roster& roster, LeaderLink& link);

  void Stop() { thread_ = {}; }

  // Stores a rollout's step, and logs and counts it. Any thread may call.
  absl::Status PutStatus(const v1::Policy& before, const v1::Policy& after);

  // Rollouts that this replica has ended.
  uint64_t completed() const { return completed_; }
  uint64_t rolled_back() const { return rolled_back_; }

 private:
  void Run(const std::stop_token& stop);
  absl::Status Lead(absl::Duration led_for, const std::string& unheard, bool recount);

  Store& store_;
  rollout::Roster& roster_;
  LeaderLink& link_;
  std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> rolled_back_ = 0;
  std::jthread thread_;
};

}  // namespace outrider::controller
