#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "api/fleet_policy.pb.h"

namespace outrider::rollout {

inline constexpr char kUnreadStore[] = "the controller has not read its policies yet";

// A policy as a store has it.
struct StoredPolicy {
  // A store gives a policy a new version whenever it changes.
  bool operator==(const StoredPolicy& other) const {
    return policy.metadata().uid() == other.policy.metadata().uid() &&
           policy.metadata().resource_version() == other.policy.metadata().resource_version();
  }

  v1::Policy policy;

  // Why the spec could not be read, in which case `policy` has an empty one.
  absl::Status spec_error;
};

// Every policy at one moment. It never changes, so any thread may read it. A set made from another
// shares with it each namespace in which nothing has changed.
class PolicySet {
 public:
  using Key = std::pair<std::string, std::string>;  // Namespace and name.
  using ByName = std::map<std::string, std::shared_ptr<const StoredPolicy>>;

  // The new value for each key, or null to remove it.
  using Changes = std::map<Key, std::shared_ptr<const StoredPolicy>>;

  static Key KeyOf(const v1::Policy& policy) {
    return {policy.metadata().namespace_(), policy.metadata().name()};
  }

  // The change that adds `policy`, or replaces the one with its key.
  static Changes::value_type Put(const v1::Policy& policy);

  [[nodiscard]] PolicySet With(const Changes& changes, uint64_t version) const;

  // Rises with each change, and means the same to every replica.
  uint64_t version() const { return version_; }

  // Null if there is none.
  const v1::Policy* Find(const Key& key) const;

  // OK unless there is such a policy and its spec could not be read.
  absl::Status SpecError(const Key& key) const;

  // Two sets that share a namespace return the same object.
  const ByName& In(const std::string& its_namespace) const;

  // By namespace, then by name.
  std::vector<const v1::Policy*> All() const;

 private:
  const StoredPolicy* FindStored(const Key& key) const;

  uint64_t version_ = 0;
  std::map<std::string, std::shared_ptr<const ByName>> namespaces_;
};

}  // namespace outrider::rollout
