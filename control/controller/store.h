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

namespace outrider::fleet {

inline constexpr char kUnreadStore[] = "the controller has not read its policies yet";

// Every policy, at one moment.
struct PolicySet {
  using Key = std::pair<std::string, std::string>;  // Namespace and name.

  static Key KeyOf(const v1::Policy& policy) {
    return {policy.metadata().namespace_(), policy.metadata().name()};
  }

  // Null if there is none.
  const v1::Policy* Find(const Key& key) const {
    const auto found = policies.find(key);
    return found == policies.end() ? nullptr : found->second.get();
  }

  uint64_t version = 0;  // Rises with each change, and means the same to every replica.
  std::map<Key, std::shared_ptr<const v1::Policy>> policies;

  // Why those of them whose spec could not be read have an empty one.
  std::map<Key, absl::Status> unreadable;
};

// Where policies are kept, and which replica leads. Any thread may call, and writes block.
class Store {
 public:
  // Is given each new set, one at a time and in order.
  using Observer = std::function<void(std::shared_ptr<const PolicySet>)>;

  struct Leader {
    bool is_self = false;
    std::string address;  // Of another replica, if one is known to lead.

    // At the leader: the addresses of the other replicas that are running, by their ids.
    std::map<std::string, std::string> followers;
  };

  virtual ~Store() = default;

  // Null until the store has first been read. It shows a write by the time that returns, unless
  // the store is not `synced`.
  std::shared_ptr<const PolicySet> current() const {
    const std::lock_guard lock(mutex_);
    return current_;
  }

  virtual bool synced() const = 0;
  virtual Leader leader() const = 0;

  // Creates the policy, or replaces its spec and adds its labels and annotations.
  virtual absl::StatusOr<v1::Policy> PutSpec(const v1::Policy& policy) = 0;

  // Aborted if the policy has changed since its `resource_version`.
  virtual absl::Status PutStatus(const v1::Policy& policy) = 0;

  virtual absl::Status Delete(const PolicySet::Key& key) = 0;

 protected:
  explicit Store(Observer observer) : observer_(std::move(observer)) {}

  void Publish(PolicySet set) {
    auto shared = std::make_shared<const PolicySet>(std::move(set));
    observer_(shared);
    const std::lock_guard lock(mutex_);
    current_ = std::move(shared);
    published_.notify_all();
  }

  void AwaitVersion(uint64_t version, std::chrono::seconds limit) const {
    std::unique_lock lock(mutex_);
    published_.wait_for(lock, limit, [&] { return current_ && current_->version >= version; });
  }

 private:
  const Observer observer_;
  mutable std::mutex mutex_;
  mutable std::condition_variable published_;
  std::shared_ptr<const PolicySet> current_;
};

}  // namespace outrider::fleet
