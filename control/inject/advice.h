// What `inject` tells the person who runs it: what it chose, and what it cannot see or do for them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/inject/injection.h"
#include "control/inject/port_choice.h"
#include "control/inject/workload.h"

namespace outrider {

absl::Status RefuseOrWarn(bool refuses, const std::string& fault, Notes& notes);

// Why a workload with these ports, of which none was chosen, gets no sidecar.
void ExplainNoSidecar(const std::vector<Candidate>& candidates, const InjectSettings& settings,
                      Notes& notes);

// Which of the `candidates` the proxy takes, and which it leaves.
void SummarizePorts(const Injection& injection, std::vector<Candidate> candidates, Notes& notes);

// Of what else may reach the ports that this run hands over or gives back by number.
void WarnOfUnseen(const Workload& workload, Notes& notes);

}  // namespace outrider
