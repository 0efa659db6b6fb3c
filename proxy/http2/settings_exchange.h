#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "proxy/http2/settings.h"

namespace outrider::http2 {

// Our SETTINGS, as we have sent them and as the peer has acknowledged them (RFC 9113 §6.5.3). Only
// one frame is unacknowledged at a time. It does no I/O.
class SettingsExchange {
 public:
  // The caller sends `first` in its preface.
  explicit SettingsExchange(const OwnSettings& first) : sent_(first) {}

  const OwnSettings& sent() const { return sent_; }
  bool awaits_ack() const { return awaits_ack_; }
  // Whether the peer has acknowledged any.
  bool acknowledged() const { return acknowledged_ != OwnSettings(); }

  // Until it has acknowledged ours, the peer may go by either the old settings or the new.
  uint32_t initial_window() const {
    return std::max(sent_.initial_window_size, acknowledged_.initial_window_size);
  }
  uint32_t stream_limit() const {
    return std::max(sent_.max_concurrent_streams, acknowledged_.max_concurrent_streams);
  }

  // Each returns whether the caller is to send a frame: `wanted`, or an empty one that only asks
  // to be acknowledged.
  [[nodiscard]] bool Propose(const OwnSettings& wanted) {
    if (awaits_ack_ || wanted == sent_) return false;
    sent_ = wanted;
    awaits_ack_ = true;
    return true;
  }
  [[nodiscard]] bool Probe() { return !std::exchange(awaits_ack_, true); }

  void OnAck() {
    awaits_ack_ = false;
    acknowledged_ = sent_;
  }

 private:
  OwnSettings sent_;
  OwnSettings acknowledged_;
  bool awaits_ack_ = true;
};

}  // namespace outrider::http2
