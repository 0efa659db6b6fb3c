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
  const auto total = [&](const char* family) {
    return static_cast<uint64_t>(metrics.Sum(family).value);
  };
  traffic.requests = total("outrider_requests_total");
  traffic.server_errors = total("outrider_request_failures_total");
  traffic.local_replies = total("outrider_local_replies_total");
  return traffic;
}

}  // namespace outrider
