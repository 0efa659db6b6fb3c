#include "control/inject/policy_editor.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "control/config/wording.h"
#include "control/inject/live.h"
#include "control/inject/port_numbers.h"

namespace outrider::inject {
namespace {

void AddEntry(const yaml::Node& port, yaml::Node& rule) {
  yaml::Node entry = {.flow = rule["ports"].children.begin()->flow};
  entry.Set("port", port);
  entry.Set("protocol", yaml::Node::String("TCP"));
  rule.Ensure("ports").Append(std::move(entry));
}

// The rule admits the port by a name, which now stands for the proxy's.
absl::Status KeepDirectCallers(const NetworkPolicies::Rule& rule, const Workload& workload,
                               const HandedPort& port, Notes& notes) {
  // With TLS, a caller in the clear is not wanted.
  if (!workload.after->settings.tls_secret.empty()) return absl::OkStatus();
  if (!rule.audience->is_shared) {
    AddEntry(yaml::Node::String(port.DirectName()), *rule.yaml);
    return absl::OkStatus();
  }
  if (workload.HandedBefore(port.application) != nullptr) return absl::OkStatus();
  const std::string fault = absl::StrCat(
      "it admits port ", port.application, " of ", Describe(*workload.object),
      " by a name that passes to the proxy, and cannot admit the number without opening that on "
      "other pods");
  if (workload.HasHeadlessService()) {
    return config::Invalid(fault,
                           ", so the clients of its headless Service would be shut out; add port ",
                           port.application, " to the rule if that is safe");
  }
  notes.push_back(
      absl::StrCat("warning: ", fault, "; callers that dial the pods must use port ", port.proxy));
  return absl::OkStatus();
}

// The rule does not admit the port, but may list one of its new spellings for another pod's sake.
absl::Status CheckStaysClosed(const PortRule& admitted, const Workload& workload,
                              const HandedPort& port, Notes& notes) {
  const bool by_name = admitted.Admits(port.DirectName());
  const bool by_number =
      admitted.Admits(port.proxy) && !workload.after->settings.NeedsClosingPolicy();
  if (!by_name && !by_number) return absl::OkStatus();
  const std::string fault =
      absl::StrCat("it does not admit port ", port.application, " of ", Describe(*workload.object),
                   ", but it admits ", by_name ? port.DirectName() : std::to_string(port.proxy),
                   ", which leads there");
  if (workload.HandedBefore(port.application) == nullptr) {
    return config::Invalid(fault, "; move that entry to a policy for the pods that need it");
  }
  notes.push_back(
      absl::StrCat("warning: ", fault,
                   "; unless that is meant, move the entry to a policy for other pods alone"));
  return absl::OkStatus();
}

void Withdraw(const NetworkPolicies::Rule& rule, const Workload& workload, const HandedPort& port,
              Notes& notes) {
  const PortRule admitted(*rule.yaml);
  if (!admitted.Lists(port.proxy) && !admitted.Admits(port.DirectName())) return;
  const bool admits_application =
      admitted.Admits(port.application) || admitted.AdmitsByName(workload, port.application);
  const std::string entry =
      admitted.Lists(port.proxy) ? std::to_string(port.proxy) : port.DirectName();
  if (rule.audience->is_shared) {
    notes.push_back(absl::StrCat("it still admits ", entry,
                                 "; delete that once no pod that it covers has the sidecar"));
    if (admits_application) return;
    notes.push_back(absl::StrCat("warning: it does not admit port ", port.application, ", which ",
                                 Describe(*workload.object), " serves without the sidecar"));
    return;
  }
  if (HasRunningPods(*workload.object)) {
    if (!admits_application) AddEntry(yaml::Node::Number(port.application), *rule.yaml);
    notes.push_back(
        absl::StrCat("it still admits ", entry, "; delete that once the rollout has finished"));
    return;
  }
  const auto is_ours = [&port](const yaml::Node& each) {
    return IsTcp(each) && each["endPort"].is_null() &&
           (each["port"].number() == port.proxy || each["port"].text == port.DirectName());
  };
  std::vector<yaml::Node>& entries = rule.yaml->Ensure("ports").children.all();
  // So no rule is left without ports, which would admit all of them.
  if (!admits_application) {
    std::ranges::find_if(entries, is_ours)->Set("port", yaml::Node::Number(port.application));
  }
  std::erase_if(entries, is_ours);
  if (IsLive(*workload.object)) return;
  notes.push_back(absl::StrCat("warning: it no longer admits ", entry,
                               "; apply it once no pod that it covers has the sidecar"));
}

}  // namespace

absl::Status PolicyEditor::Edit(const yaml::Node& policy, Notes& notes) {
  for (const NetworkPolicies::Rule& rule : policies_.RulesOf(policy)) {
    const Ports& ports = PortsOf(*rule.audience);
    for (const Port& port : ports.taken) {
      if (absl::Status status = Admit(rule, port, notes); !status.ok()) return status;
    }
    for (const Port& port : ports.given_back) Withdraw(rule, *port.workload, *port.handed, notes);
  }
  return absl::OkStatus();
}

const PolicyEditor::Ports& PolicyEditor::PortsOf(const Audience& audience) {
  const auto [entry, is_new] = ports_.try_emplace(&audience);
  Ports& ports = entry->second;
  if (!is_new) return ports;
  std::set<std::string> sorts;
  const auto sort_of = [](const Workload& workload, const HandedPort& port) {
    return absl::StrCat(port.application, " ", port.proxy, " ",
                        absl::StrJoin(workload.NamesOf(port.application), " "));
  };
  for (const Workload* workload : audience.workloads) {
    for (const HandedPort& port : PortsIn(workload->after)) {
      const InjectSettings& settings = workload->after->settings;
      const std::string sort = absl::StrCat(
          sort_of(*workload, port), " ", workload->HandedBefore(port.application) != nullptr,
          settings.tls_secret.empty(), settings.NeedsClosingPolicy(),
          workload->HasHeadlessService());
      if (sorts.insert(sort).second) ports.taken.push_back({workload, &port});
    }
    for (const HandedPort& port : PortsIn(workload->before)) {
      if (workload->InFrontOf(port.application) != port.proxy &&
          sorts.insert("back " + sort_of(*workload, port)).second) {
        ports.given_back.push_back({workload, &port});
      }
    }
  }
  return ports;
}

absl::Status PolicyEditor::Admit(const NetworkPolicies::Rule& rule, const Port& port,
                                 Notes& notes) const {
  const Workload& workload = *port.workload;
  const HandedPort& handed = *port.handed;
  const PortRule admitted(*rule.yaml);
  const bool is_shared = rule.audience->is_shared;
  if (admitted.AdmitsByName(workload, handed.application)) {
    return admitted.Admits(handed.application) || admitted.Admits(handed.DirectName())
               ? absl::OkStatus()
               : KeepDirectCallers(rule, workload, handed, notes);
  }
  if (!admitted.Admits(handed.application)) {
    return is_shared ? CheckStaysClosed(admitted, workload, handed, notes) : absl::OkStatus();
  }
  if (admitted.Admits(handed.proxy)) return absl::OkStatus();
  // The application's own port stays admitted, since old pods and Services still use it.
  if (!is_shared || IsSharedNumber(handed.proxy)) {
    AddEntry(yaml::Node::Number(handed.proxy), *rule.yaml);
    return absl::OkStatus();
  }
  if (rule.is_ingress && IsAdmitted(workload, handed.proxy)) return absl::OkStatus();
  const std::string fault = absl::StrCat(
      "it admits port ", handed.application, " of ", Describe(*workload.object),
      ", but adding the proxy's port ", handed.proxy,
      " would open whatever other sidecars have there; admit it in a rule for that workload alone");
  if (rule.is_ingress) return config::Invalid(fault, ", and put that policy in the input");
  notes.push_back("warning: " + fault);
  return absl::OkStatus();
}

bool PolicyEditor::IsAdmitted(const Workload& workload, int64_t number) const {
  return std::ranges::any_of(policies_.Covering(workload), [&](const yaml::Node* policy) {
    return std::ranges::any_of((*policy)["spec"]["ingress"].children, [&](const yaml::Node& rule) {
      return PortRule(rule).Admits(number);
    });
  });
}

}  // namespace outrider::inject
