#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "metrics/cells.h"

namespace outrider {

// The options that bound what a peer may do.
enum class Limit : uint8_t {
  kMaxHeaderBytes,
  kMaxHeaders,
  kMaxBodySize,
  kHeadTimeout,
  kStallTimeout,
  kResponseTimeout,
  kMaxConcurrentStreams,
  kMaxConnectionBufferSize,
};
inline constexpr auto kLimitNames = std::to_array<std::string_view>({
    "http.max_header_bytes",
    "http.max_headers",
    "http.max_body_size",
    "http.head_timeout",
    "http.stall_timeout",
    "http.response_timeout",
    "http2.max_concurrent_streams",
    "http2.max_connection_buffer_size",
});

struct LimitHits {
  void Add(Limit limit) { counts[static_cast<size_t>(limit)].Add(); }

  std::array<metrics::Counter, kLimitNames.size()> counts;
};

}  // namespace outrider
