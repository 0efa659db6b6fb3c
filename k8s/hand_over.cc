#include "k8s/hand_over.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "control/config/wording.h"

namespace outrider {
namespace {

// Marks a port of a Service that had no `targetPort`, so that removal can leave it so.
constexpr char kImplicitTarget[] = "outrider.internal/implicit-target-";

// In a container's probes and hooks.
void RenameReferences(const Yaml& from, const Yaml& to, Yaml& value) {
  if (value.key == "port" && !from.is_null() && value == from) value.text = to.text;
  for (Yaml& child : value.children) RenameReferences(from, to, child);
}

bool Declares(const Yaml& pod, const std::string& field, const Yaml& value) {
  return std::ranges::any_of(pod["spec"]["containers"].children, [&](const Yaml& container) {
    return std::ranges::any_of(container["ports"].children,
                               [&](const Yaml& port) { return port[field] == value; });
  });
}

// Whether a rule's `to` may include the workload's pods.
bool MayLeadTo(const Yaml& policy, const Yaml& peers, const Workload& workload) {
  return peers.children.empty() || std::ranges::any_of(peers.children, [&](const Yaml& peer) {
           return (!peer["namespaceSelector"].is_null() || !peer["ipBlock"].is_null() ||
                   MayShareNamespace(policy, *workload.object)) &&
                  Matches(peer["podSelector"], workload.labels());
         });
}

bool Admits(const std::vector<Yaml>& entries, const Yaml& port) {
  return std::ranges::any_of(entries, [&](const Yaml& entry) {
    const int64_t first = entry["port"].number();
    return IsTcp(entry) &&
           (entry["port"].is_null() || entry["port"] == port ||
            (first > 0 && first <= port.number() && port.number() <= entry["endPort"].number()));
  });
}

// The application's own port stays admitted, since a Service may not have moved yet.
void Admit(const HandedPort& port, const Yaml& pod, std::vector<Yaml>& entries) {
  const auto add = [&entries](const Yaml& value) {
    if (Admits(entries, value)) return;
    Yaml entry = {.flow = entries[0].flow};
    entry.Set("port", value);
    entry.Set("protocol", Yaml::String("TCP"));
    entries.push_back(std::move(entry));
  };
  if (Admits(entries, Yaml::Number(port.application))) return add(Yaml::Number(port.proxy));
  for (const Yaml& container : pod["spec"]["containers"].children) {
    for (const Yaml& declared : container["ports"].children) {
      if (declared["containerPort"].number() == port.proxy && !declared["name"].is_null() &&
          Admits(entries, declared["name"])) {
        add(Yaml::String(port.DirectName()));
      }
    }
  }
}

// A rule that is left with no ports would admit all of them.
void Withdraw(const HandedPort& port, std::vector<Yaml>& entries) {
  const auto is_ours = [&port](const Yaml& entry) {
    return IsTcp(entry) && entry["endPort"].is_null() &&
           (entry["port"].number() == port.proxy || entry["port"].text == port.DirectName());
  };
  if (std::ranges::all_of(entries, is_ours)) entries[0].Set("port", Yaml::Number(port.application));
  std::erase_if(entries, is_ours);
}

void RetargetRule(const Workload& workload, Yaml& rule) {
  if (rule.Items("ports").empty()) return;
  std::vector<Yaml>& entries = rule.Ensure("ports").children;
  if (workload.after) {
    for (const HandedPort& port : workload.after->ports) Admit(port, *workload.pod, entries);
  } else if (workload.before) {
    for (const HandedPort& port : workload.before->ports) Withdraw(port, entries);
  }
}

}  // namespace

std::vector<HandedPort> HandOverPorts(const Injection& injection, Yaml& pod) {
  std::vector<HandedPort> undeclared;
  for (const HandedPort& port : injection.ports) {
    const Yaml direct_name = Yaml::String(port.DirectName());
    for (Yaml& container : pod.Ensure("spec").Items("containers")) {
      Yaml direct;
      for (Yaml& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.application ||
            (declared["name"].is_null() && declared["hostPort"].is_null())) {
          continue;
        }
        RenameReferences(declared["name"], direct_name, container);
        declared.Set("containerPort", Yaml::Number(port.proxy));
        direct.flow = declared.flow;
        direct.Set("name", direct_name);
        direct.Set("containerPort", Yaml::Number(port.application));
        if (!declared["protocol"].is_null()) direct.Set("protocol", declared["protocol"]);
      }
      if (!direct.is_null()) container.Ensure("ports").Append(std::move(direct));
    }
    if (!Declares(pod, "name", direct_name)) undeclared.push_back(port);
  }
  return undeclared;
}

void TakeBackPorts(const Injection& injection, Yaml& pod) {
  for (const HandedPort& port : injection.ports) {
    const Yaml direct_name = Yaml::String(port.DirectName());
    for (Yaml& container : pod.Ensure("spec").Items("containers")) {
      const auto is_direct = [&](const Yaml& declared) { return declared["name"] == direct_name; };
      if (std::ranges::none_of(container.Items("ports"), is_direct)) continue;
      std::erase_if(container.Ensure("ports").children, is_direct);
      for (Yaml& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.proxy) continue;
        declared.Set("containerPort", Yaml::Number(port.application));
        if (!declared["name"].is_null()) RenameReferences(direct_name, declared["name"], container);
      }
    }
  }
}

absl::Status RetargetService(const std::vector<Workload>& workloads, Yaml& service) {
  if (service["spec"]["ports"].is_null()) return absl::OkStatus();
  std::map<std::string, Yaml> marks;
  for (Yaml& port : service.Ensure("spec").Items("ports")) {
    const int64_t target = TargetOf(port).number();
    if (!IsTcp(port) || target == 0) continue;
    std::map<int64_t, const Workload*> wanted;
    for (const Workload& workload : workloads) {
      // A Job that only shares the labels, such as a chart's migration, has no say.
      const int64_t number = workload.InFrontOf(workload.Behind(target));
      const bool has_say = number != target || workload.Behind(target) != target ||
                           Declares(*workload.pod, "containerPort", Yaml::Number(target));
      if (has_say && workload.IsSelectedBy(service)) wanted[number] = &workload;
    }
    if (wanted.size() > 1) {
      const auto& [one, first] = *wanted.begin();
      const auto& [other, second] = *wanted.rbegin();
      return Invalid("its targetPort ", target, " must become ", one, " for ",
                     Describe(*first->object), " but ", other, " for ", Describe(*second->object),
                     "; name the port in both, and make that name the targetPort");
    }
    if (wanted.empty() || wanted.begin()->first == target) continue;
    const int64_t number = wanted.begin()->first;
    const std::string mark = kImplicitTarget + port["port"].text;
    if (port["targetPort"].is_null()) marks[mark] = Yaml::String("true");
    port.Set("targetPort", Yaml::Number(number));
    if (number == port["port"].number() && !service["metadata"]["annotations"][mark].is_null()) {
      port.Erase("targetPort");
      marks[mark] = {};
    }
  }
  for (const auto& [mark, value] : marks) Annotate(service, mark, value);
  return absl::OkStatus();
}

void RetargetPolicy(const Workload& workload, Yaml& policy) {
  Yaml* spec = policy.Find("spec");
  if (spec == nullptr) return;
  if (MayShareNamespace(policy, *workload.object) &&
      Matches((*spec)["podSelector"], workload.labels())) {
    for (Yaml& rule : spec->Items("ingress")) RetargetRule(workload, rule);
  }
  for (Yaml& rule : spec->Items("egress")) {
    if (MayLeadTo(policy, rule["to"], workload)) RetargetRule(workload, rule);
  }
}

}  // namespace outrider
