#pragma once

#include <string>
#include <vector>

#include "proxy/log/access_log.h"
#include "proxy/server/reports.h"
#include "proxy/server/snapshot.h"
#include "proxy/server/workers.h"

namespace outrider {

// Every metric, in Prometheus' text format. It only reads cells, so no worker waits for it.
std::string ExportMetrics(const Snapshot& snapshot, const Workers& workers, DrainPhase phase,
                          const AccessLog& access_log);

std::vector<TaskProfile> ExportProfile(const Workers& workers);

}  // namespace outrider
