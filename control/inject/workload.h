// A Deployment, Job or other object that makes pods, before and after injection.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/inject/injection.h"
#include "control/inject/objects.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// An object that makes pods, while it is being changed.
struct Workload {
  // A Service of the input that selects the pods.
  struct Service {
    const yaml::Node* object;
    bool is_its_own;  // Nothing suggests that it also leads to another workload.
  };

  // `pod` is what PodOf gave.
  static absl::StatusOr<Workload> Read(yaml::Node& object, yaml::Node& pod);

  const yaml::Node& labels() const { return (*pod)["metadata"]["labels"]; }

  bool HasOptedOut() const;
  bool HasHeadlessService() const;

  // Whether its pods have a drain in the input.
  bool HadDrain() const { return before && before->HasDrain(); }

  // Whether its pods end by themselves. Such a pod, as a chart's migration or test, often has the
  // labels that a Service selects, and none of its ports.
  bool RunsToCompletion() const;

  // Whether a LabelSelector asks for every label that tells these pods from others.
  bool IsSingledOutBy(const yaml::Node& selector) const;

  // The names that its containers give to this port of the application.
  std::set<std::string> NamesOf(int64_t application) const;

  // Whether that port has the name, and no other does.
  bool IsKnownAs(int64_t application, const std::string& name) const;

  // Null for a port of the application that the proxy does not take in the input, or the output.
  const HandedPort* HandedBefore(int64_t application) const;
  const HandedPort* HandedAfter(int64_t application) const;

  // The application's port that traffic to this number of the pod reached in the input.
  int64_t Behind(int64_t number) const;

  // The number by which traffic reaches this port of the application in the output.
  int64_t InFrontOf(int64_t application) const;

  yaml::Node* object;
  yaml::Node* pod;
  std::optional<Injection> before;  // In the input.
  std::optional<Injection> after;   // In the output.
  // The TCP ports that the pod declares or probes, with their names, as it is without the sidecar.
  std::map<int64_t, std::set<std::string>> ports;
  std::set<int64_t> probed;  // By the kubelet, at the pod's address.
  std::vector<Service> services;
};

// The `targetPort` of a Service's port, or else its `port`. It is a number or a name.
const yaml::Node& TargetOf(const yaml::Node& service_port);

// The number of a port that is given by number or by name. 0 for a name that the pod lacks.
int64_t NumberOf(const yaml::Node& reference, const yaml::Node& pod);

}  // namespace outrider::inject
