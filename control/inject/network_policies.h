// The NetworkPolicies of the input, and the workloads that each of their rules concerns.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "control/inject/port_rule.h"
#include "control/inject/workload_index.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// The pods at whose ports a rule admits traffic: those of its policy if it is for ingress, and
// those of its `to` if it is for egress. Rules with the same selectors have the same one.
struct Audience {
  std::vector<Workload*> workloads;
  // It may hold the pods of more than one workload, within the input or not. A number that is added
  // to its rules is then opened on them all.
  bool is_shared = true;
  std::set<PortRule> rules;                 // As they are in the input.
  std::vector<const yaml::Node*> policies;  // Those that have it as their `podSelector`.
};

// Holds pointers to the policies and the workloads, which must outlive it.
class NetworkPolicies {
 public:
  struct Rule {
    yaml::Node* yaml;
    const Audience* audience;
    bool is_ingress;
  };

  // The workloads' ports must have been chosen.
  NetworkPolicies(const std::vector<yaml::Node*>& policies, const WorkloadIndex& index);

  const std::vector<Rule>& RulesOf(const yaml::Node& policy) const { return rules_.at(&policy); }

  // The policies that select the workload's pods.
  std::vector<const yaml::Node*> Covering(const Workload& workload) const;

  // Whether a rule with a shared audience would have to admit the proxy's number for this port.
  bool SharesRuleFor(const Workload& workload, int64_t application) const;

  // Whether a proxy on `number` would let callers at a port that some rule keeps from them.
  bool WouldOpen(const Workload& workload, int64_t application, int64_t number) const;

 private:
  // `peers` is a list as in a rule's `to`.
  Audience& AudienceOf(const std::string& space, const yaml::Node& peers,
                       const WorkloadIndex& index);
  const std::vector<const Audience*>& AudiencesWith(const Workload& workload) const;

  std::map<std::string, Audience> audiences_;
  std::map<const Workload*, std::vector<const Audience*>> by_workload_;
  std::map<const yaml::Node*, std::vector<Rule>> rules_;
};

// The one namespace that a peer's `namespaceSelector` asks for by name, or else an empty string.
std::string NamespaceNamedBy(const yaml::Node& peer);

}  // namespace outrider::inject
