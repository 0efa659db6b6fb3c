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
  kMaxReceivedFrameRate,
  kMaxResetStreamRate,
  kMaxCancelStreamRate,
  kStreamWindowDataThreshold,
  kWebSocketMessageSize,
  kWebSocketFrameRate,
  kMemoryLimit,
  kMaxConnections,
  kMaxWaitingHandshakes,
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
    "http2.max_received_frame_rate",
    "http2.max_reset_stream_rate",
    "http2.max_cancel_stream_rate",
    "http2.stream_window_data_threshold",
    "websocket.max_message_size",
    "websocket.max_received_frame_rate",
    "buffer.memory_limit",
    "server.max_connections",
    "scheduler.max_waiting_handshakes",
});

struct LimitHits {
  void Add(Limit limit) { counts[static_cast<size_t>(limit)].Add(); }

  std::array<metrics::Counter, kLimitNames.size()> counts;
};

}  // namespace outrider
