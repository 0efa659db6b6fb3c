// Which ports of a pod the proxy takes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/inject/workload.h"

namespace outrider::inject {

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

// In order of number. The workload's pod must be without the sidecar.
std::vector<Candidate> CandidatesOf(const Workload& workload);

// Returns the requested ports, and marks those requests as found. If none matches, it returns the
// ports that the proxy had before, or else, with no requests, those known to be HTTP. `is_alone`
// says that this is the input's only workload, where a requested number need not be a candidate.
std::vector<HandedPort> ChoosePorts(const Workload& workload,
                                    const std::vector<Candidate>& candidates, bool is_alone,
                                    std::vector<PortRequest>& requests);

}  // namespace outrider::inject
