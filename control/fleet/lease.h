#pragma once

#include <chrono>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "control/fleet/kubernetes_api.h"
#include "control/fleet/store.h"

namespace outrider::fleet {

// Contends for a coordination.k8s.io Lease on a thread of its own, by client-go's rules, and gives
// it up when destroyed. Should two replicas both think that they lead, nothing is harmed: each step
// of a rollout is a conditional write.
class Lease {
 public:
  struct Settings {
    std::string its_namespace;
    std::string address;  // Where other replicas reach this one; also its name as the holder.
    std::chrono::seconds duration{10};
  };

  // `api` outlives this.
  Lease(KubernetesApi& api, Settings settings);

  Store::Leader leader() const;

 private:
  using Clock = std::chrono::steady_clock;

  void Run(const std::stop_token& stop);
  absl::Status Contend(const std::stop_token& stop);
  absl::Status Write(const std::string& holder);
  void SetLeader(const std::string& holder, Clock::time_point until);

  KubernetesApi& api_;
  const Settings settings_;
  const std::string collection_;

  // The thread's own: the Lease as last seen, and when it was first seen so.
  Json seen_;
  Clock::time_point seen_since_;

  mutable std::mutex mutex_;
  std::string holder_;
  Clock::time_point leads_until_;

  std::jthread thread_;
};

}  // namespace outrider::fleet
