// What connections and their drains show of themselves.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "api/options.h"

namespace outrider::listener {

enum class DrainPhase : uint8_t { kServing, kLameDuck, kClosing, kDrained };

inline std::string_view Name(DrainPhase phase) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"serving", "lame_duck", "closing", "drained"});
  return kNames[static_cast<size_t>(phase)];
}

struct DrainProgress {
  DrainPhase phase = DrainPhase::kServing;
  uint64_t open_connections = 0;
  uint64_t active_requests = 0;
  uint64_t finished_requests = 0;  // Since the drain began.
  uint64_t cut_requests = 0;

  bool operator==(const DrainProgress&) const = default;
};

struct ConnectionInfo {
  uint64_t id = 0;
  std::string listener;
  std::string peer;
  std::string_view protocol;  // Of kProtocolNames; empty until the client has shown which.
  bool tls = false;
  bool draining = false;
  uint32_t worker = 0;
  uint32_t streams = 0;  // Requests in progress.
  uint64_t read_size = 0;
  Duration age{};
};

}  // namespace outrider::listener
