#pragma once

#include <atomic>
#include <stop_token>
#include <thread>

#include "control/controller/store.h"
#include "control/kube/client.h"
#include "control/kube/lease.h"

namespace outrider::fleet {

// Policies as custom resources, listed and then watched on a thread of its own. While the API
// server is away, the last that it said stays in force.
class KubernetesStore final : public Store {
 public:
  static constexpr int kPageSize = 100;

  // `api` outlives this.
  KubernetesStore(KubernetesApi& api, Lease::Settings lease, Observer observer);

  bool synced() const override { return synced_; }
  Leader leader() const override { return lease_.leader(); }
  absl::StatusOr<v1::Policy> PutSpec(const v1::Policy& policy) override;
  absl::Status PutStatus(const v1::Policy& policy) override;
  absl::Status Delete(const PolicySet::Key& key) override;

 private:
  void Run(const std::stop_token& stop);
  absl::Status List(const std::stop_token& stop);
  absl::Status Watch(const std::stop_token& stop);
  absl::StatusOr<Json> Write(const KubernetesApi::Request& request);

  KubernetesApi& api_;
  std::atomic<bool> synced_ = false;
  const Lease lease_;
  std::jthread thread_;
};

}  // namespace outrider::fleet
