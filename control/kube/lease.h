#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "control/controller/store.h"
#include "control/kube/client.h"

namespace outrider::fleet {

// Contends for a coordination.k8s.io Lease on a thread of its own, by client-go's rules, and gives
// it up when destroyed. Should two replicas both think that they lead, nothing is harmed: each step
// of a rollout is a conditional write.
//
// A replica that does not lead keeps an annotation of its own on the Lease, so that the leader
// knows of it even when they cannot reach each other.
class Lease {
 public:
  struct Settings {
    std::string its_namespace;
    std::string id;       // As in RelayRequest.
    std::string address;  // Where other replicas reach this one; also its name as the holder.
    std::chrono::seconds duration{10};
  };

  // `api` outlives this.
  Lease(KubernetesApi& api, Settings settings);

  Store::Leader leader() const;

 private:
  using Clock = std::chrono::steady_clock;

  // A text that its writer keeps changing while it lives. That is judged by this replica's clock
  // and not by the times in the Lease, since clocks differ.
  struct Pulse {
    // Returns how long it has been `now_reads`.
    Clock::duration Take(const std::string& now_reads);

    std::string text;
    Clock::time_point since = Clock::now();
  };

  enum class Role : uint8_t { kLeader, kFollower, kLeaving };

  void Run(const std::stop_token& stop);
  absl::Status Contend(const std::stop_token& stop);
  absl::Status Leave();
  absl::StatusOr<Json> Read(const std::stop_token& stop);
  void NoteFollowers(const Json& lease);
  absl::Status Write(Json lease, Role role);
  void SetLeader(const std::string& holder, Clock::time_point until);

  KubernetesApi& api_;
  const Settings settings_;
  const std::string collection_;

  // The thread's own.
  Pulse holder_pulse_;
  std::map<std::string, Pulse> follower_pulses_;  // By id.

  mutable std::mutex mutex_;
  std::string holder_;
  Clock::time_point leads_until_;
  std::map<std::string, std::string> followers_;  // As in Store::Leader.

  std::jthread thread_;
};

}  // namespace outrider::fleet
