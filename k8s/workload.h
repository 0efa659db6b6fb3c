#pragma once

#include <optional>

#include "k8s/injection.h"
#include "k8s/objects.h"
#include "k8s/yaml.h"

namespace outrider {

// An object that makes pods, while it is being changed.
struct Workload {
  const Yaml& labels() const { return (*pod)["metadata"]["labels"]; }

  bool HasPortsHandedOver() const { return after && !after->ports.empty(); }

  bool IsSelectedBy(const Yaml& service) const {
    const Yaml& selector = service["spec"]["selector"];
    return IsKind(service, "v1", "Service") && MayShareNamespace(service, *object) &&
           !selector.children.empty() && HasLabels(labels(), selector);
  }

  // The application's port that traffic to this number of the pod reached in the input.
  int64_t Behind(int64_t number) const {
    const HandedPort* port = before ? before->Find(&HandedPort::proxy, number) : nullptr;
    return port != nullptr ? port->application : number;
  }

  // The number by which traffic reaches this port of the application in the output.
  int64_t InFrontOf(int64_t application) const {
    const HandedPort* port = after ? after->Find(&HandedPort::application, application) : nullptr;
    return port != nullptr ? port->proxy : application;
  }

  Yaml* object;
  Yaml* pod;
  std::optional<Injection> before;
  std::optional<Injection> after;
};

// A number or a name.
inline const Yaml& TargetOf(const Yaml& service_port) {
  const Yaml& target = service_port["targetPort"];
  return target.text.empty() || target.text == "0" ? service_port["port"] : target;
}

}  // namespace outrider
