#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "api/options.h"
#include "metrics/cells.h"
#include "metrics/limits.h"
#include "proxy/event/loop.h"

namespace outrider {

enum class Side : uint8_t { kDownstream, kUpstream };
inline constexpr auto kSideNames = std::to_array<std::string_view>({"downstream", "upstream"});

enum class Protocol : uint8_t { kHttp1, kHttp2, kWebSocket, kTcp };
inline constexpr auto kProtocolNames = std::to_array<std::string_view>({"h1", "h2", "ws", "tcp"});

struct TransportStats {
  struct Cells {
    metrics::Gauge connections;
    metrics::SizeHistogram read_sizes;
  };

  // By protocol, then side.
  std::array<std::array<Cells, kSideNames.size()>, kProtocolNames.size()> cells;
  metrics::Counter read_size_grew;
  metrics::Counter read_size_shrank;
};

// What the connections of one thread share. It outlives them.
struct IoContext {
  Loop& loop;
  Options options;  // Replaced whole, between tasks.
  TransportStats stats;
  LimitHits limit_hits;
};

}  // namespace outrider
