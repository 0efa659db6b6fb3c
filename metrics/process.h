#pragma once

#include <string>

#include "metrics/exposition.h"

namespace outrider::metrics {

// Adds the `process_*` metrics that Prometheus' client libraries have in common, and
// `outrider_build_info`. Those that take a descriptor to read are left out while none is free.
void AddProcess(const std::string& release, Exposition& out);

}  // namespace outrider::metrics
