#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "metrics/cells.h"

namespace outrider::websocket {

inline constexpr auto kFrameTypeNames =
    std::to_array<std::string_view>({"continuation", "text", "binary", "close", "ping", "pong"});

// The last two stand for codes 3000 to 3999 and 4000 to 4999, so that peers cannot add series.
inline constexpr auto kCloseCodeNames = std::to_array<std::string_view>(
    {"1000", "1001", "1002", "1003", "1004", "1005", "1006", "1007", "1008", "1009", "1010", "1011",
     "1012", "1013", "1014", "3xxx", "4xxx"});

// The first two are in the order of `Side`.
inline constexpr auto kCloserNames =
    std::to_array<std::string_view>({"downstream", "upstream", "proxy"});

// One worker's WebSockets.
struct Stats {
  struct Received {
    std::array<metrics::Counter, kFrameTypeNames.size()> frames;
    metrics::Counter bytes;
  };

  metrics::Gauge open;
  metrics::Counter opened;
  std::array<Received, 2> received;  // By `Side`.
  std::array<metrics::Counter, 2> sent_bytes;
  // Each session counts once: by who began its close, then by code.
  std::array<std::array<metrics::Counter, kCloseCodeNames.size()>, kCloserNames.size()> closes;
};

}  // namespace outrider::websocket
