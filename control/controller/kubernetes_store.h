#pragma once

#include "control/controller/store.h"
#include "control/kube/informer.h"
#include "control/kube/lease.h"

namespace outrider::controller {

// Policies as custom resources, listed and then watched on a thread of its own. While the API
// server is away, the policies that were last read stay in force.
class KubernetesStore final : public Store {
 public:
  // `api` outlives this.
  KubernetesStore(kube::Api& api, kube::Lease::Settings lease, Observer observer);

  bool synced() const override { return informer_.synced(); }
  Leader leader() const override { return lease_.leader(); }
  absl::StatusOr<v1::Policy> PutSpec(const v1::Policy& policy) override;
  absl::Status PutStatus(const v1::Policy& policy) override;
  absl::Status Delete(const rollout::PolicySet::Key& key) override;

 private:
  using PolicyInformer = kube::Informer<rollout::StoredPolicy>;

  void OnUpdate(const PolicyInformer::Update& update);

  // Makes the call, and waits a moment for `current` to show its result.
  absl::StatusOr<kube::Json> Write(const kube::Api::Request& request);

  kube::Api& api_;
  const kube::Lease lease_;
  PolicyInformer informer_;
};

}  // namespace outrider::controller
