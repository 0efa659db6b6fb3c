// What `inject` tells the person who runs it: what it chose, and what it cannot see or do for them.
#pragma once

#include <vector>

#include "k8s/injection.h"
#include "k8s/port_choice.h"
#include "k8s/workload.h"

namespace outrider {

// Why a workload with these ports, of which none was chosen, gets no sidecar.
void ExplainNoSidecar(const std::vector<Candidate>& candidates, const InjectSettings& settings,
                      Notes& notes);

// Which of the `candidates` the proxy takes, and which it leaves.
void SummarizePorts(const Injection& injection, std::vector<Candidate> candidates, Notes& notes);

// A worker may have the labels of its web server, and a canary may declare no port. The manifests
// do not tell the two apart, and without the sidecar the canary would lose its requests.
void WarnOfSharedLabels(const Workload& workload, const std::vector<Candidate>& candidates,
                        const std::vector<Workload>& workloads, const std::vector<Yaml*>& objects,
                        Notes& notes);

// Of what else may reach the workload's ports by number. `objects` are those of the input.
void WarnOfUnseen(const Workload& workload, const std::vector<Yaml*>& objects, Notes& notes);

// For a Service or a NetworkPolicy that has been made to follow the `workloads`.
void AdviseOnFollower(const Yaml& was, const Yaml& now, const std::vector<Workload>& workloads,
                      bool removes, Notes& notes);

}  // namespace outrider
