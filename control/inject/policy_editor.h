// Updates NetworkPolicies for the ports that move to the proxy or back.
#pragma once

#include <map>
#include <vector>

#include "absl/status/status.h"
#include "control/inject/network_policies.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Makes each rule of a NetworkPolicy admit the proxy where it admits the application, and nothing
// else that it kept closed. The workloads must be as they will be in the output.
class PolicyEditor {
 public:
  explicit PolicyEditor(const NetworkPolicies& policies) : policies_(policies) {}

  absl::Status Edit(const yaml::Node& policy, Notes& notes);

 private:
  struct Port {
    const Workload* workload;
    const HandedPort* handed;
  };

  // The ports that move in an audience's pods. Like ports are listed once, so that a rule for
  // thousands of like pods is checked once.
  struct Ports {
    std::vector<Port> taken;
    std::vector<Port> given_back;
  };

  const Ports& PortsOf(const Audience& audience);
  absl::Status Admit(const NetworkPolicies::Rule& rule, const Port& port, Notes& notes) const;
  bool IsAdmitted(const Workload& workload, int64_t number) const;

  const NetworkPolicies& policies_;
  std::map<const Audience*, Ports> ports_;
};

}  // namespace outrider::inject
