// Which ports of a pod the proxy takes, and which numbers it listens on.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "k8s/workload.h"

namespace outrider {

// One `--port NAME[=PROTOCOL]`.
struct PortRequest {
  static absl::StatusOr<PortRequest> Parse(absl::string_view text);

  std::string name;    // Or a number.
  std::string scheme;  // Empty if none was given.
  bool found = false;
};

// A TCP port that a pod declares, or that a Service sends to.
struct Candidate {
  int64_t number = 0;
  std::vector<std::string> names;    // The containers', then the Services'.
  std::string scheme;                // Empty unless the manifests say that it is HTTP.
  bool only_a_service_says = false;  // The pod itself neither declares it nor probes it.
};

// Of a pod without the sidecar.
std::vector<Candidate> CandidatesOf(const Workload& workload, const std::vector<Yaml*>& objects);

// Those requested; with no requests, those that the workload had, or else those known to be HTTP.
// In the input's only workload, a requested number need not be a candidate.
std::vector<HandedPort> ChoosePorts(const Workload& workload,
                                    const std::vector<Candidate>& candidates, bool is_alone,
                                    std::vector<PortRequest>& requests);

// Numbers the proxy's ports in `workload.after`, keeping the numbers that it had.
absl::Status NumberPorts(Workload& workload, const std::vector<Candidate>& candidates);

}  // namespace outrider
