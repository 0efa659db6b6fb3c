#include "control/inject/port_numbers.h"

#include <string>

#include "control/config/wording.h"

namespace outrider::inject {
namespace {

constexpr int64_t kFirstProxyPort = 7680;
constexpr int64_t kFirstAdminPort = 7690;

// 8080 becomes 28080, which is below Linux's ephemeral ports.
constexpr int64_t kFirstSharedPort = 20'000;
constexpr int64_t kSharedPorts = 10'000;

// Adds each port number that `value` declares, probes or calls from a hook.
void CollectNumbers(const yaml::Node& value, std::set<int64_t>& numbers) {
  if (value.key == "containerPort" || value.key == "port") numbers.insert(value.number());
  value.children.Visit([&numbers](const yaml::Node& child) { CollectNumbers(child, numbers); });
}

}  // namespace

bool IsSharedNumber(int64_t proxy) { return proxy >= kFirstSharedPort; }

PortNumbers::PortNumbers(const std::vector<Workload>& workloads, const NetworkPolicies& policies)
    : policies_(policies) {
  for (const Workload& workload : workloads) {
    for (const auto& [number, names] : workload.ports) meanings_[number].insert(number);
    for (const HandedPort& port : PortsIn(workload.before)) {
      meanings_[port.proxy].insert(port.application);
    }
  }
}

int64_t PortNumbers::Choose(const Workload& workload, int64_t application,
                            const std::set<int64_t>& used) {
  const bool is_shared = policies_.SharesRuleFor(workload, application);
  const auto means_another = [&](int64_t number) {
    const auto found = meanings_.find(number);
    return found != meanings_.end() && found->second != std::set{application};
  };
  for (int64_t number = is_shared ? kFirstSharedPort + application % kSharedPorts : kFirstProxyPort;
       number <= kLastPort; ++number) {
    if (used.contains(number) || (IsSharedNumber(number) && means_another(number)) ||
        policies_.WouldOpen(workload, application, number)) {
      continue;
    }
    meanings_[number].insert(application);
    return number;
  }
  return 0;
}

absl::Status PortNumbers::Assign(Workload& workload, const std::vector<Candidate>& candidates) {
  Injection& injection = *workload.after;
  std::set<int64_t> used;
  CollectNumbers((*workload.pod)["spec"]["containers"], used);
  CollectNumbers((*workload.pod)["spec"]["initContainers"], used);
  for (const Candidate& port : candidates) used.insert(port.number);
  for (const HandedPort& port : injection.ports) used.insert(port.application);
  const std::set<int64_t> applications = used;
  for (const std::string& outbound : injection.settings.outbound) {
    const int64_t number = OutboundPort(outbound);
    if (applications.contains(number)) {
      return config::Invalid("--outbound ", config::Quoted(outbound),
                             ": the pod already uses port ", number, "; choose another");
    }
    used.insert(number);
  }
  const auto keep = [&used](int64_t number) { return used.insert(number).second ? number : 0; };
  for (HandedPort& port : injection.ports) {
    const HandedPort* old = workload.HandedBefore(port.application);
    port.proxy = old != nullptr ? keep(old->proxy) : 0;
  }
  if (workload.before) injection.admin_port = keep(workload.before->admin_port);
  // While the old pods run, their numbers must not come to mean another port.
  for (const HandedPort& old : PortsIn(workload.before)) used.insert(old.proxy);
  for (int64_t number = kFirstAdminPort; injection.admin_port == 0; ++number) {
    injection.admin_port = keep(number);
  }
  for (HandedPort& port : injection.ports) {
    if (port.proxy == 0) port.proxy = Choose(workload, port.application, used);
    if (port.proxy == 0) {
      return config::Invalid(
          "a NetworkPolicy keeps port ", port.application,
          " closed, but admits every number that the proxy could take for it; narrow "
          "that rule's range of ports");
    }
    used.insert(port.proxy);
  }
  return absl::OkStatus();
}

}  // namespace outrider::inject
