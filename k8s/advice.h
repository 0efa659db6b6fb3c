// What `inject` tells the person who runs it: what it chose, and what it cannot see or do for them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "k8s/injection.h"
#include "k8s/port_choice.h"
#include "k8s/workload.h"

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
