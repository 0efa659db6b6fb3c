// Which ports of a pod the proxy takes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/inject/workload.h"

namespace outrider {

// One `--port NAME[=PROTOCOL]`.
struct PortRequest {
  static absl::StatusOr<PortRequest> Parse(absl::string_view text);

  std::string name;    // Or a number.
  std::string scheme;  // Empty if none was given.
  bool found = false;
};

// A TCP port that a pod declares, or that a Service of its own sends to.
struct Candidate {
  int64_t number = 0;
  std::vector<std::string> names;  // The containers', then the Services'.
  std::string scheme;              // Empty unless the manifests say that it is HTTP.
};

// Of a pod without the sidecar.
std::vector<Candidate> CandidatesOf(const Workload& workload);

// Those requested; with no requests, those that the workload had, or else those known to be HTTP.
// In the input's only workload, a requested number need not be a candidate.
std::vector<HandedPort> ChoosePorts(const Workload& workload,
                                    const std::vector<Candidate>& candidates, bool is_alone,
                                    std::vector<PortRequest>& requests);

}  // namespace outrider
