#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "api/fleet.pb.h"
#include "control/fleet/gate.h"
#include "control/fleet/leader_link.h"
#include "control/fleet/roster.h"
#include "control/fleet/store.h"
#include "metrics/exposition.h"

namespace outrider::fleet {

// One replica: what each call of api/fleet.proto does, and a thread that moves rollouts on while it
// leads and relays to the leader while it does not. Any thread may call.
class Controller {
 public:
  // `gate` outlives this. `replicas` is how to call another.
  Controller(Gate& gate, FleetTarget replicas);

  // Calls are Unavailable until then. The store's observer is to be `roster().SetPolicies`.
  void Start(std::unique_ptr<Store> store);

  // Before the streams are closed, lest their end be taken for the fleet's.
  void StopLeading() { thread_ = {}; }

  Gate& gate() { return gate_; }
  Roster& roster() { return roster_; }
  bool ready() const { return Policies().ok(); }
  void AddMetrics(metrics::Exposition& out) const;

  absl::StatusOr<v1::ListSidecarsResponse> ListSidecars(const Caller& caller,
                                                        v1::ListSidecarsRequest request);
  absl::StatusOr<v1::OrderSidecarsResponse> OrderSidecars(const Caller& caller,
                                                          v1::OrderSidecarsRequest request);
  absl::StatusOr<v1::ListPoliciesResponse> ListPolicies(const Caller& caller,
                                                        const v1::ListPoliciesRequest& request);
  absl::StatusOr<v1::Policy> ApplyPolicy(const Caller& caller, v1::Policy policy);
  absl::StatusOr<v1::Policy> DeletePolicy(const Caller& caller,
                                          const v1::DeletePolicyRequest& request);
  absl::StatusOr<v1::Policy> RollBackPolicy(const Caller& caller,
                                            const v1::RollBackPolicyRequest& request);
  absl::StatusOr<v1::RelayResponse> Relay(const Caller& caller, const v1::RelayRequest& request);

 private:
  absl::StatusOr<std::shared_ptr<const PolicySet>> Policies() const;
  absl::StatusOr<v1::Policy> Find(const PolicySet::Key& key) const;

  // As Gate::Permit, once the controller is ready.
  absl::StatusOr<std::string> Permit(const Caller& caller, const Gate::Action& action);

  void Run(const std::stop_token& stop);
  absl::Status Lead(absl::Duration led_for, bool recount);
  absl::Status PutStatus(const v1::Policy& before, const v1::Policy& after);

  Gate& gate_;
  Roster roster_;
  LeaderLink link_;
  std::unique_ptr<Store> store_;
  std::atomic<bool> has_store_ = false;
  std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> rolled_back_ = 0;
  std::jthread thread_;
};

}  // namespace outrider::fleet
