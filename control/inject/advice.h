// The notes and warnings that `inject` prints: what it chose, and what the user must check.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/inject/injection.h"
#include "control/inject/port_choice.h"
#include "control/inject/workload.h"

namespace outrider::inject {

// Returns `fault` as an error if `refuses` is set, and otherwise adds it to `notes` as a warning.
absl::Status RefuseOrWarn(bool refuses, const std::string& fault, Notes& notes);

// Notes that a workload gets no sidecar because none of its ports was chosen.
void ExplainNoSidecar(const std::vector<Candidate>& candidates, const InjectSettings& settings,
                      Notes& notes);

// Notes which of the `candidates` the proxy takes, and which it leaves.
void SummarizePorts(const Injection& injection, std::vector<Candidate> candidates, Notes& notes);

// Warns that objects outside the input may refer to the ports that this run moves.
void WarnOfUnseen(const Workload& workload, Notes& notes);

}  // namespace outrider::inject
