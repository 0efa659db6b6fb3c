#include "control/inject/reachability.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "control/config/wording.h"
#include "control/inject/advice.h"
#include "proxy/config/address.h"

namespace outrider::inject {
namespace {

// These match the controller that `outrider install` prints.
constexpr char kControllerLabels[] = "{app.kubernetes.io/name: outrider-controller}";
constexpr char kControllerPortName[] = "fleet";

// Those of the `policies` that limit traffic of this type, which is "Ingress" or "Egress".
std::vector<const yaml::Node*> Limiting(const std::string& type,
                                        std::vector<const yaml::Node*> policies) {
  std::erase_if(policies, [&type](const yaml::Node* policy) {
    const yaml::Node& spec = (*policy)["spec"];
    const yaml::Node::Children& types = spec["policyTypes"].children;
    if (types.empty()) return type == "Egress" && spec["egress"].children.empty();
    return std::ranges::count(types, type, &yaml::Node::text) == 0;
  });
  return policies;
}

// The first policy whose list called `direction` has a rule that passes the test, or null.
template <typename Test>
const yaml::Node* WithRule(const std::vector<const yaml::Node*>& policies, const char* direction,
                           Test test) {
  const auto found = std::ranges::find_if(policies, [&](const yaml::Node* policy) {
    return std::ranges::any_of((*policy)["spec"][direction].children, test);
  });
  return found != policies.end() ? *found : nullptr;
}

// Why callers reach the application without the proxy, with the ways out. Empty if they do not.
std::string WayAround(const Workload& workload, const HandedPort& port,
                      const NetworkPolicies& policies) {
  const std::vector<const yaml::Node*> limiting = Limiting("Ingress", policies.Covering(workload));
  // The name of a port in an init container does not pass to the proxy.
  std::vector<std::string> direct_names = {port.DirectName()};
  for (const yaml::Node& container : (*workload.pod)["spec"]["initContainers"].children) {
    for (const yaml::Node& declared : container["ports"].children) {
      if (declared["containerPort"].number() != port.application) continue;
      direct_names.push_back(declared["name"].text);
    }
  }
  const yaml::Node* opening = WithRule(limiting, "ingress", [&](const yaml::Node& rule) {
    const PortRule admitted(rule);
    return admitted.Admits(port.application) ||
           std::ranges::any_of(direct_names,
                               [&](const auto& name) { return admitted.Admits(name); });
  });
  // Where only one of the two names a namespace, they may well be applied to different ones.
  const auto surely_covers = [&workload](const yaml::Node* policy) {
    return NamespaceOf(*policy) == NamespaceOf(*workload.object);
  };
  if (opening == nullptr && std::ranges::any_of(limiting, surely_covers)) return "";
  const std::set<std::string> names = workload.NamesOf(port.application);
  return absl::StrCat(
      "--mutual-tls is no guard while ",
      opening != nullptr ? Describe(*opening) + " admits callers to" : "any pod may call", " port ",
      port.application,
      " itself, where they can forge X-Forwarded-Client-Cert. Have the application listen only on "
      "127.0.0.1 and pass --loopback, or ",
      opening != nullptr ? "make that NetworkPolicy admit"
                         : "put in the input a NetworkPolicy for these pods, with the same "
                           "metadata.namespace, that admits",
      " the proxy's port, ",
      names.empty() ? std::to_string(port.proxy) : config::Quoted(*names.begin()), ", and not ",
      port.application);
}

// The namespace of the Service that `host` names, or nothing if it is an address.
std::optional<std::string> NamespaceOfHost(const std::string& host, const std::string& own) {
  if (IsIpAddress(host)) return std::nullopt;
  const std::vector<std::string> labels = absl::StrSplit(host, '.');
  return labels.size() > 1 ? labels[1] : own;
}

template <typename Test>
bool HasPeer(const yaml::Node& rule, Test test) {
  return rule["to"].children.empty() ||
         std::ranges::any_of(rule["to"].children, [&](const yaml::Node& peer) {
           return !peer["ipBlock"].is_null() || test(peer);
         });
}

bool MayAdmitController(const yaml::Node& rule, const AddressText& address,
                        const std::string& own) {
  static const yaml::Node kLabels = yaml::Node::Literal(kControllerLabels);
  const PortRule admitted(rule);
  const std::optional<std::string> space = NamespaceOfHost(address.host, own);
  const auto may_be_controller = [&](const yaml::Node& peer) {
    if (!Matches(peer["podSelector"], kLabels)) return false;
    if (!space) return true;
    if (peer["namespaceSelector"].is_null()) return *space == own;
    const std::string named = NamespaceNamedBy(peer);
    return named.empty() || space->empty() || named == *space;
  };
  return (admitted.Admits(address.port) || admitted.Admits(kControllerPortName)) &&
         HasPeer(rule, may_be_controller);
}

// Clusters differ in the namespace, the labels and even the port of their DNS servers.
bool MayAdmitDns(const yaml::Node& rule) {
  const auto is_udp = [](const yaml::Node& port) { return port["protocol"].text == "UDP"; };
  return (rule["ports"].children.empty() || std::ranges::any_of(rule["ports"].children, is_udp)) &&
         HasPeer(rule, [](const yaml::Node& peer) { return !peer["namespaceSelector"].is_null(); });
}

}  // namespace

absl::Status CheckNoWayAround(const Workload& workload, const NetworkPolicies& policies,
                              Notes& notes) {
  const InjectSettings& settings = workload.after->settings;
  for (const HandedPort& port : workload.after->ports) {
    std::string fault;
    if (settings.NeedsClosingPolicy()) {
      fault = WayAround(workload, port, policies);
    } else if (settings.loopback && workload.probed.contains(port.application)) {
      fault = absl::StrCat("the kubelet probes port ", port.application,
                           " at the pod's address, so with --loopback either the probe fails or "
                           "the port is open to other pods; make it an exec probe");
    }
    if (fault.empty()) continue;
    const bool was_so = workload.HandedBefore(port.application) != nullptr &&
                        workload.before->settings.mutual_tls &&
                        workload.before->settings.loopback == settings.loopback;
    absl::Status status = RefuseOrWarn(settings.mutual_tls && !was_so, fault, notes);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

std::optional<EgressFault> FindEgressFault(std::vector<const yaml::Node*> covering,
                                           const AddressText& controller, const std::string& own) {
  const std::vector<const yaml::Node*> limiting = Limiting("Egress", std::move(covering));
  if (limiting.empty() || !controller.unix_path.empty() || IsLocalhost(controller.host)) {
    return std::nullopt;
  }
  const auto admits_controller = [&](const yaml::Node& rule) {
    return MayAdmitController(rule, controller, own);
  };
  if (WithRule(limiting, "egress", admits_controller) == nullptr) {
    return EgressFault{
        limiting[0],
        absl::StrCat("{to: [{namespaceSelector: {}, podSelector: {matchLabels: ", kControllerLabels,
                     "}}], ports: [{port: ", controller.port, "}]}")};
  }
  if (!IsIpAddress(controller.host) && WithRule(limiting, "egress", MayAdmitDns) == nullptr) {
    return EgressFault{
        limiting[0],
        "for DNS, {to: [{namespaceSelector: {}}], ports: [{port: 53, protocol: UDP}]}"};
  }
  return std::nullopt;
}

absl::Status CheckWayToController(const Workload& workload, const NetworkPolicies& policies,
                                  Notes& notes) {
  const std::string& controller = workload.after->settings.controller;
  if (controller.empty()) return absl::OkStatus();
  const absl::StatusOr<AddressText> address = AddressText::Parse(controller);
  if (!address.ok()) return config::About("--controller", address.status());
  const std::optional<EgressFault> fault =
      FindEgressFault(policies.Covering(workload), *address, NamespaceOf(*workload.object));
  if (!fault) return absl::OkStatus();
  return RefuseOrWarn(
      !workload.before || workload.before->settings.controller != controller,
      absl::StrCat(Describe(*fault->policy),
                   " keeps the sidecar from its controller, so the pods would never be ready; put "
                   "in the input a NetworkPolicy for them with the egress rule ",
                   fault->missing_rule),
      notes);
}

}  // namespace outrider::inject
