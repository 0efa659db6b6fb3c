// The values of the `protocol` and `side` labels.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace outrider {

enum class Side : uint8_t { kDownstream, kUpstream };
inline constexpr auto kSideNames = std::to_array<std::string_view>({"downstream", "upstream"});

inline Side Opposite(Side side) {
  return side == Side::kDownstream ? Side::kUpstream : Side::kDownstream;
}

enum class Protocol : uint8_t { kHttp1, kHttp2, kWebSocket, kTcp };
inline constexpr auto kProtocolNames = std::to_array<std::string_view>({"h1", "h2", "ws", "tcp"});

}  // namespace outrider
