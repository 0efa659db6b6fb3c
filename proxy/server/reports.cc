#include "proxy/server/reports.h"

#include <array>

#include "metrics/exposition.h"

namespace outrider {

std::string_view Name(DrainPhase phase) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"serving", "lame_duck", "closing", "drained"});
  return kNames[static_cast<size_t>(phase)];
}

Traffic Traffic::Of(const metrics::Exposition& metrics) {
  Traffic traffic;
  for (const auto& [code, series] : metrics.SumBy("outrider_requests_total", "code")) {
    const auto count = static_cast<uint64_t>(series.value);
    traffic.requests += count;
    if (code.starts_with('5')) traffic.server_errors += count;
  }
  traffic.local_replies = static_cast<uint64_t>(metrics.Sum("outrider_local_replies_total").value);
  return traffic;
}

}  // namespace outrider
