#pragma once

#include <algorithm>
#include <cstdint>

#include "api/options.h"
#include "proxy/http2/frame.h"

namespace outrider::http2 {

// How far `amount` is above `share`; zero if it is not.
inline uint64_t Excess(uint64_t amount, uint64_t share) { return amount - std::min(amount, share); }

// Shares http2.max_connection_buffer_size among a connection's streams. Five eighths of it is
// set aside, so that every stream that may be opened has a window and some room to send however
// many others have stalled. Streams that move fast borrow from the rest.
class BufferBudget {
 public:
  // One stream's part.
  struct Claim {
    uint64_t window = 0;    // What its peer may still send.
    uint64_t received = 0;  // What waits for its handler.
    uint64_t borrowed = 0;  // What it holds or has promised to, beyond its own share.
  };

  BufferBudget(const Options::Http2& options, uint64_t streams, uint64_t most_per_stream) {
    Configure(options, streams, most_per_stream);
  }

  // No stream's own share, in either direction, is above `most_per_stream`.
  void Configure(const Options::Http2& options, uint64_t streams, uint64_t most_per_stream) {
    const uint64_t eighth = options.max_connection_buffer_size / 8 / streams;
    initial_window_ =
        static_cast<uint32_t>(std::min({4 * eighth, options.max_stream_window_size,
                                        uint64_t{kDefaultWindowSize}, most_per_stream}));
    own_send_room_ =
        static_cast<uint32_t>(std::min({eighth, uint64_t{kDefaultMaxFrameSize}, most_per_stream}));
    lendable_ = options.max_connection_buffer_size - streams * (initial_window_ + own_send_room_);
  }

  // A stream's share, for receiving and for sending.
  uint32_t initial_window() const { return initial_window_; }
  uint32_t own_send_room() const { return own_send_room_; }

  uint64_t spare() const { return Excess(lendable_, borrowed_); }
  bool nearly_spent() const { return spare() < lendable_ / 4; }

  // The largest window for a stream that has `window` now. A window cannot be taken back, and its
  // peer may fall silent. So a stream borrows at most half of what the others have left, and a
  // smaller part as that shrinks: however many have borrowed, there is some for the next.
  uint64_t AffordableWindow(uint64_t window) const {
    const uint64_t others = Excess(borrowed_, Excess(window, initial_window_));
    const uint64_t left = Excess(lendable_, others);
    return initial_window_ + left * left / (2 * lendable_);
  }

  // Sums over the streams.
  uint64_t received() const { return received_; }
  uint64_t windows() const { return windows_; }

  // Brings `claim` up to date. All zero gives it back.
  void Update(Claim& claim, uint64_t window, uint64_t received, uint64_t queued) {
    const uint64_t borrowed =
        Excess(window + received, initial_window_) + Excess(queued, own_send_room_);
    windows_ += window - claim.window;
    borrowed_ += borrowed - claim.borrowed;
    received_ += received - claim.received;
    claim = {window, received, borrowed};
  }

 private:
  uint64_t lendable_ = 0;
  uint64_t borrowed_ = 0;
  uint64_t windows_ = 0;
  uint64_t received_ = 0;
  uint32_t initial_window_ = 0;
  uint32_t own_send_room_ = 0;
};

}  // namespace outrider::http2
