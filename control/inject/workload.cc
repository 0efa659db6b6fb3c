#include "control/inject/workload.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"

namespace outrider::inject {
namespace {

void ReadProbes(const yaml::Node& container, Workload& workload) {
  for (const char* probe : kProbes) {
    for (const char* handler : {"httpGet", "tcpSocket", "grpc"}) {
      const yaml::Node& call = container[probe][handler];
      const int64_t number = NumberOf(call["port"], *workload.pod);
      if (number <= 0 || !call["host"].text.empty()) continue;
      workload.ports.try_emplace(workload.Behind(number));
      workload.probed.insert(number);
    }
  }
}

void ReadPorts(Workload& workload) {
  const yaml::Node& spec = (*workload.pod)["spec"];
  for (const yaml::Node& container : spec["containers"].children) {
    for (const yaml::Node& port : container["ports"].children) {
      if (!IsTcp(port)) continue;
      const int64_t number = workload.Behind(port["containerPort"].number());
      const HandedPort* handed = workload.HandedBefore(number);
      const std::string& name = port["name"].text;
      std::set<std::string>& names = workload.ports[number];
      if (!name.empty() && (handed == nullptr || name != handed->DirectName())) names.insert(name);
    }
    ReadProbes(container, workload);
  }
  // The name of a sidecar's port is left out, since it does not pass to the proxy.
  for (const yaml::Node& container : spec["initContainers"].children) {
    for (const yaml::Node& port : container["ports"].children) {
      const int64_t number = port["containerPort"].number();
      if (IsTcp(port)) workload.ports.try_emplace(workload.Behind(number));
    }
  }
}

}  // namespace

absl::StatusOr<Workload> Workload::Read(yaml::Node& object, yaml::Node& pod) {
  const absl::StatusOr<std::optional<Injection>> injection = Injection::Read(pod);
  if (!injection.ok()) return injection.status();
  Workload workload = {&object, &pod, *injection, *injection};
  ReadPorts(workload);
  return workload;
}

bool Workload::HasOptedOut() const {
  return (*object)["metadata"]["annotations"][kOptOutAnnotation].is_false() ||
         (*pod)["metadata"]["annotations"][kOptOutAnnotation].is_false();
}

bool Workload::HasHeadlessService() const {
  return std::ranges::any_of(services,
                             [](const Service& each) { return IsHeadless(*each.object); });
}

bool Workload::RunsToCompletion() const {
  return absl::EndsWith((*object)["kind"].text, "Job") || EndsByItself((*pod)["spec"]);
}

bool Workload::IsSingledOutBy(const yaml::Node& selector) const {
  const yaml::Node& own = (*object)["spec"]["selector"]["matchLabels"];
  const yaml::Node& telling = own.children.empty() ? labels() : own;
  return !telling.children.empty() &&
         std::ranges::all_of(telling.children, [&](const yaml::Node& label) {
           return RequiredValue(selector, label.key) == label.text;
         });
}

std::set<std::string> Workload::NamesOf(int64_t application) const {
  const auto port = ports.find(application);
  return port != ports.end() ? port->second : std::set<std::string>();
}

bool Workload::IsKnownAs(int64_t application, const std::string& name) const {
  return NamesOf(application).contains(name) && std::ranges::none_of(ports, [&](const auto& port) {
           return port.first != application && port.second.contains(name);
         });
}

const HandedPort* Workload::HandedBefore(int64_t application) const {
  return before ? before->Find(&HandedPort::application, application) : nullptr;
}

const HandedPort* Workload::HandedAfter(int64_t application) const {
  return after ? after->Find(&HandedPort::application, application) : nullptr;
}

int64_t Workload::Behind(int64_t number) const {
  const HandedPort* port = before ? before->Find(&HandedPort::proxy, number) : nullptr;
  return port != nullptr ? port->application : number;
}

int64_t Workload::InFrontOf(int64_t application) const {
  const HandedPort* port = HandedAfter(application);
  return port != nullptr ? port->proxy : application;
}

const yaml::Node& TargetOf(const yaml::Node& service_port) {
  const yaml::Node& target = service_port["targetPort"];
  return target.text.empty() || target.number(-1) == 0 ? service_port["port"] : target;
}

int64_t NumberOf(const yaml::Node& reference, const yaml::Node& pod) {
  if (reference.text.empty() || reference.number() != 0) return reference.number();
  for (const yaml::Node& container : pod["spec"]["containers"].children) {
    for (const yaml::Node& port : container["ports"].children) {
      if (port["name"].text == reference.text) return port["containerPort"].number();
    }
  }
  return 0;
}

}  // namespace outrider::inject
