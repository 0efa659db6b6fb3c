#include "control/controller/rollout/policy_set.h"

namespace outrider::rollout {

PolicySet::Changes::value_type PolicySet::Put(const v1::Policy& policy) {
  return {KeyOf(policy), std::make_shared<const StoredPolicy>(StoredPolicy{.policy = policy})};
}

PolicySet PolicySet::With(const Changes& changes, uint64_t version) const {
  std::map<std::string, ByName> edited;
  for (const auto& [key, stored] : changes) {
    ByName& policies = edited.try_emplace(key.first, In(key.first)).first->second;
    if (stored) {
      policies[key.second] = stored;
    } else {
      policies.erase(key.second);
    }
  }
  PolicySet next = *this;
  next.version_ = version;
  for (auto& [its_namespace, policies] : edited) {
    if (policies.empty()) {
      next.namespaces_.erase(its_namespace);
    } else {
      next.namespaces_[its_namespace] = std::make_shared<const ByName>(std::move(policies));
    }
  }
  return next;
}

const v1::Policy* PolicySet::Find(const Key& key) const {
  const StoredPolicy* stored = FindStored(key);
  return stored != nullptr ? &stored->policy : nullptr;
}

absl::Status PolicySet::SpecError(const Key& key) const {
  const StoredPolicy* stored = FindStored(key);
  return stored != nullptr ? stored->spec_error : absl::OkStatus();
}

const PolicySet::ByName& PolicySet::In(const std::string& its_namespace) const {
  static const ByName& none = *new ByName();
  const auto found = namespaces_.find(its_namespace);
  return found == namespaces_.end() ? none : *found->second;
}

std::vector<const v1::Policy*> PolicySet::All() const {
  std::vector<const v1::Policy*> all;
  for (const auto& [its_namespace, policies] : namespaces_) {
    for (const auto& [name, stored] : *policies) all.push_back(&stored->policy);
  }
  return all;
}

const StoredPolicy* PolicySet::FindStored(const Key& key) const {
  const ByName& policies = In(key.first);
  const auto found = policies.find(key.second);
  return found == policies.end() ? nullptr : found->second.get();
}

}  // namespace outrider::rollout
