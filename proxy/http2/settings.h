#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/http2/frame.h"

namespace outrider::http2 {

// What the peer has said of itself (RFC 9113 §6.5.2).
struct PeerSettings {
  // Applies a SETTINGS payload that `receiver` got.
  std::optional<Error> Apply(std::string_view payload, Role receiver);

  uint32_t header_table_size = 4096;
  uint32_t lowest_header_table_size = 4096;  // In the last payload, which HPACK must be told too.
  uint32_t max_concurrent_streams = std::numeric_limits<uint32_t>::max();
  uint32_t initial_window_size = kDefaultWindowSize;
  uint32_t max_frame_size = kDefaultMaxFrameSize;
  bool enable_connect_protocol = false;  // RFC 8441 §3.
};

// What we say of ourselves.
struct OwnSettings {
  void Write(Role sender, Chain& out) const;

  bool operator==(const OwnSettings&) const = default;

  uint32_t max_concurrent_streams = 0;
  uint32_t initial_window_size = kDefaultWindowSize;
};

}  // namespace outrider::http2
