#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "api/fleet_policy.pb.h"
#include "control/controller/rollout/policy_set.h"
#include "control/kube/lease.h"

namespace outrider::controller {

// Where policies are kept, and which replica leads. Any thread may call, and writes block.
class Store {
 public:
  // Is given each new set, one at a time and in order.
  using Observer = std::function<void(std::shared_ptr<const rollout::PolicySet>)>;

  using Leader = kube::Lease::Leader;

  virtual ~Store() = default;

  // The latest policies, or null until the store has first been read. While the store is `synced`,
  // a write shows here by the time it returns.
  std::shared_ptr<const rollout::PolicySet> current() const {
    const std::lock_guard lock(mutex_);
    return current_;
  }

  // Whether this replica is hearing of changes to the store.
  virtual bool synced() const = 0;
  virtual Leader leader() const = 0;

  // Creates the policy, or replaces its spec and adds its labels and annotations.
  virtual absl::StatusOr<v1::Policy> PutSpec(const v1::Policy& policy) = 0;

  // Aborted if the policy has changed since its `resource_version`.
  virtual absl::Status PutStatus(const v1::Policy& policy) = 0;

  virtual absl::Status Delete(const rollout::PolicySet::Key& key) = 0;

 protected:
  explicit Store(Observer observer) : observer_(std::move(observer)) {}

  void Publish(rollout::PolicySet set) {
    auto shared = std::make_shared<const rollout::PolicySet>(std::move(set));
    observer_(shared);
    const std::lock_guard lock(mutex_);
    current_ = std::move(shared);
    published_.notify_all();
  }

  void AwaitVersion(uint64_t version, std::chrono::seconds limit) const {
    std::unique_lock lock(mutex_);
    published_.wait_for(lock, limit, [&] { return current_ && current_->version() >= version; });
  }

 private:
  const Observer observer_;
  mutable std::mutex mutex_;
  mutable std::condition_variable published_;
  std::shared_ptr<const rollout::PolicySet> current_;
};

}  // namespace outrider::controller
