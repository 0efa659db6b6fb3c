// Chooses the port numbers of the proxy's listeners and its admin endpoint.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "control/inject/network_policies.h"
#include "control/inject/port_choice.h"

namespace outrider::inject {

// Every sidecar starts from 7680, so a NetworkPolicy for several workloads cannot admit that number
// for one without opening the others. A port under such a rule gets a number that follows from the
// application's, and so stands for the same port in every pod, whenever that was injected.
bool IsSharedNumber(int64_t proxy);

// Numbers the ports of all the workloads in one input, so that shared numbers do not clash.
class PortNumbers {
 public:
  PortNumbers(const std::vector<Workload>& workloads, const NetworkPolicies& policies);

  // Numbers the ports in `workload.after`, keeping the numbers that it had.
  absl::Status Assign(Workload& workload, const std::vector<Candidate>& candidates);

 private:
  // The proxy's number for this port of the application, or 0 if none is free.
  int64_t Choose(const Workload& workload, int64_t application, const std::set<int64_t>& used);

  const NetworkPolicies& policies_;
  // The application's ports that each number leads to, in any pod of the input.
  std::map<int64_t, std::set<int64_t>> meanings_;
};

}  // namespace outrider::inject
