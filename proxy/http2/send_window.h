#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "proxy/event/time.h"
#include "proxy/http2/frame.h"

namespace outrider::http2 {

// How much we may send on a stream or a connection, and whether that is worth a frame yet. It
// avoids silly windows much as TCP does (RFC 9293 §3.8.6.2.1): once used up, it reopens when it has
// reached the threshold or half of the peer's whole window, and is then used to the last byte.
class SendWindow {
 public:
  // A window or a grant under this is a dribble.
  static constexpr uint32_t kTinySize = 16;

  // A connection's, whose first size is not the peer's choice and says nothing of its buffer.
  SendWindow() = default;
  // A stream's.
  explicit SendWindow(uint32_t size) : size_(size), open_(size > 0) { Declare(size); }

  // Negative after a lowered SETTINGS_INITIAL_WINDOW_SIZE (RFC 9113 §6.9.2).
  int64_t size() const { return size_; }

  // Whether to send now, with that many bytes waiting.
  bool Allows(size_t queued) const {
    return size_ > 0 && (open_ || std::cmp_less_equal(queued, size_));
  }

  void Consume(size_t bytes) {
    size_ -= static_cast<int64_t>(bytes);
    CloseIfEmpty();
  }

  // The peer's SETTINGS_INITIAL_WINDOW_SIZE.
  void Declare(uint32_t size) { whole_ = size >= kTinySize ? size : kAssumedWhole; }

  // Returns false on overflow.
  [[nodiscard]] bool Grant(int64_t change, uint64_t threshold, MonotonicTime now) {
    size_ += change;
    if (size_ > kMaxWindowSize) return false;
    last_grant_ = now;
    if (!open_) dribbles_ = change < kTinySize;
    if (size_ > 0) {
      whole_ = std::max(whole_, static_cast<uint32_t>(size_));
      open_ = open_ || std::cmp_greater_equal(size_, std::min<uint64_t>(threshold, whole_ / 2));
    }
    CloseIfEmpty();
    return true;
  }

  // A peer that has granted nothing more by then may be waiting for us.
  MonotonicTime patience_end() const { return last_grant_ + kPatience; }

  // Opens a window that is above zero, however small. Returns whether the peer was dribbling. If
  // not, its window is taken to be simply that small, and will not be waited for again.
  bool GiveUpWaiting() {
    open_ = true;
    if (!dribbles_) whole_ = std::max(static_cast<uint32_t>(size_), 2 * kTinySize);
    return dribbles_;
  }

 private:
  static constexpr uint32_t kAssumedWhole = 2048;
  static constexpr Duration kPatience = std::chrono::milliseconds(25);

  void CloseIfEmpty() { open_ = open_ && size_ > 0; }

  int64_t size_ = kDefaultWindowSize;
  MonotonicTime last_grant_;
  uint32_t whole_ = kAssumedWhole;  // The most that the peer is known to allow at once.
  bool open_ = true;
  bool dribbles_ = false;
};

}  // namespace outrider::http2
