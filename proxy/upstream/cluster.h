#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "metrics/cells.h"
#include "proxy/upstream/pool.h"

namespace outrider::upstream {

struct ClusterStats {
  metrics::LongTimeHistogram response_time;
};

// One worker's view of a named upstream. Requests go to its endpoints in turn.
struct Cluster {
  std::string name;
  std::vector<std::shared_ptr<Pool>> pools;  // At least one.
  std::shared_ptr<ClusterStats> stats;
  size_t turn = 0;
};

}  // namespace outrider::upstream
