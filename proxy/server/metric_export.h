#pragma once

#include "metrics/exposition.h"
#include "proxy/log/access_log.h"
#include "proxy/server/reports.h"
#include "proxy/server/snapshot.h"
#include "proxy/server/workers.h"

namespace outrider {

// The proxy's own metrics. It only reads cells, so no worker waits for it.
metrics::Exposition ExportMetrics(const Snapshot& snapshot, const Workers& workers,
                                  DrainPhase phase, const AccessLog& access_log);

}  // namespace outrider
