#include "proxy/server/reports.h"

#include "metrics/exposition.h"

namespace outrider::server {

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

}  // namespace outrider::server
