#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outrider {

// One endpoint as people see it, summed over the workers.
struct EndpointInfo {
  std::string upstream;
  std::string url;          // As configured.
  std::string address;      // Empty while the URL's name has none.
  std::string_view health;  // "healthy", "unchecked", "unhealthy", "ejected" or "unresolved".
  uint64_t active_requests = 0;
  uint64_t requests = 0;
  uint64_t failures = 0;
  std::string last_error;
};

}  // namespace outrider
