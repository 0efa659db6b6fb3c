#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "metrics/cells.h"
#include "proxy/upstream/pool.h"

namespace outrider::upstream {

struct ClusterStats {
  metrics::LongTimeHistogram response_time;
  std::array<metrics::Counter, kErrorTypeNames.size()> errors;  // Failed tries.
  metrics::Counter retries;
  metrics::Counter retries_over_budget;
  metrics::Counter ejections;
};

// One worker's view of a named upstream. Requests go to its endpoints in turn.
struct Cluster {
  std::string name;
  std::vector<std::shared_ptr<Pool>> pools;  // At least one.
  std::shared_ptr<ClusterStats> stats;
  size_t turn = 0;
};

}  // namespace outrider::upstream
