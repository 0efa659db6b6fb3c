#include "control/inject/network_policies.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/yaml/emitter.h"

namespace outrider::inject {
namespace {

bool HasPorts(const Workload* workload) {
  return !workload->ports.empty() || (workload->after && !workload->after->ports.empty());
}

bool IsConfinedToOneNamespace(const yaml::Node& peer) {
  return peer["ipBlock"].is_null() &&
         (peer["namespaceSelector"].is_null() || !NamespaceNamedBy(peer).empty());
}

Audience Gather(const std::string& space, const yaml::Node& peers, const WorkloadIndex& index) {
  Audience audience;
  std::set<Workload*> workloads;
  const auto add = [&](const std::string& where, const yaml::Node& selector) {
    for (Workload* workload : index.Select(where, selector)) {
      if (HasPorts(workload)) workloads.insert(workload);
    }
  };
  if (peers.children.empty()) add("", yaml::Node());
  for (const yaml::Node& peer : peers.children) {
    const bool is_local = peer["ipBlock"].is_null() && peer["namespaceSelector"].is_null();
    add(is_local ? space : NamespaceNamedBy(peer), peer["podSelector"]);
  }
  audience.workloads.assign(workloads.begin(), workloads.end());
  if (workloads.size() == 1 && peers.children.size() == 1) {
    const yaml::Node& peer = *peers.children.begin();
    audience.is_shared = !IsConfinedToOneNamespace(peer) ||
                         !audience.workloads[0]->IsSingledOutBy(peer["podSelector"]);
  }
  return audience;
}

}  // namespace

std::string NamespaceNamedBy(const yaml::Node& peer) {
  return RequiredValue(peer["namespaceSelector"], "kubernetes.io/metadata.name").value_or("");
}

NetworkPolicies::NetworkPolicies(const std::vector<yaml::Node*>& policies,
                                 const WorkloadIndex& index) {
  for (yaml::Node* policy : policies) {
    std::vector<Rule>& rules = rules_[policy];
    yaml::Node* spec = policy->Find("spec");
    if (spec == nullptr) continue;
    const auto add = [&rules](yaml::Node& rule, Audience& audience, bool is_ingress) {
      audience.rules.emplace(rule);
      rules.push_back({&rule, &audience, is_ingress});
    };
    const std::string space = NamespaceOf(*policy);
    yaml::Node peers;
    peers.Append({}).Set("podSelector", (*spec)["podSelector"]);
    Audience& subjects = AudienceOf(space, peers, index);
    if (subjects.policies.empty()) {
      for (const Workload* workload : index.Select(space, (*spec)["podSelector"])) {
        if (!HasPorts(workload)) by_workload_[workload].push_back(&subjects);
      }
    }
    subjects.policies.push_back(policy);
    for (yaml::Node& rule : spec->Items("ingress")) add(rule, subjects, true);
    for (yaml::Node& rule : spec->Items("egress"))
      add(rule, AudienceOf(space, rule["to"], index), false);
  }
}

Audience& NetworkPolicies::AudienceOf(const std::string& space, const yaml::Node& peers,
                                      const WorkloadIndex& index) {
  const bool depends_on_space = std::ranges::any_of(peers.children, [](const yaml::Node& peer) {
    return peer["ipBlock"].is_null() && peer["namespaceSelector"].is_null();
  });
  const auto [entry, is_new] = audiences_.try_emplace(
      absl::StrCat(depends_on_space ? space : "", " ", yaml::Emit(peers, yaml::Notation::kJson)));
  Audience& audience = entry->second;
  if (is_new) {
    audience = Gather(space, peers, index);
    for (const Workload* workload : audience.workloads) by_workload_[workload].push_back(&audience);
  }
  return audience;
}

const std::vector<const Audience*>& NetworkPolicies::AudiencesWith(const Workload& workload) const {
  static const std::vector<const Audience*> kNone;
  const auto found = by_workload_.find(&workload);
  return found != by_workload_.end() ? found->second : kNone;
}

std::vector<const yaml::Node*> NetworkPolicies::Covering(const Workload& workload) const {
  std::vector<const yaml::Node*> policies;
  for (const Audience* audience : AudiencesWith(workload)) {
    policies.insert(policies.end(), audience->policies.begin(), audience->policies.end());
  }
  return policies;
}

bool NetworkPolicies::SharesRuleFor(const Workload& workload, int64_t application) const {
  // Such a rule leaves the application's own port open, so the injection will be refused.
  if (workload.after->settings.NeedsClosingPolicy()) return false;
  const auto needs_number = [&](const PortRule& rule) {
    const bool admits_all = rule.Admits(1) && rule.Admits(kLastPort);
    return !admits_all && rule.Admits(application) && !rule.AdmitsByName(workload, application);
  };
  return std::ranges::any_of(AudiencesWith(workload), [&](const Audience* audience) {
    return audience->is_shared && std::ranges::any_of(audience->rules, needs_number);
  });
}

bool NetworkPolicies::WouldOpen(const Workload& workload, int64_t application,
                                int64_t number) const {
  return std::ranges::any_of(AudiencesWith(workload), [&](const Audience* audience) {
    // A number that the pod does not use was listed for its proxy, unless it is for another pod.
    const bool lists_for_proxy =
        !audience->is_shared || workload.after->settings.NeedsClosingPolicy();
    return std::ranges::any_of(audience->rules, [&](const PortRule& rule) {
      return rule.Admits(number) && !(lists_for_proxy && rule.Lists(number)) &&
             !rule.Admits(application) && !rule.AdmitsByName(workload, application);
    });
  });
}

}  // namespace outrider::inject
