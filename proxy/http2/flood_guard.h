#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "api/options.h"
#include "metrics/limits.h"
#include "proxy/event/time.h"
#include "proxy/http/rate_window.h"

namespace outrider::http2 {

// All the accounting of one peer's abuse (RFC 9113 §10.5), in either role. Real traffic earns the
// frames, cancels and mistakes that go with it; only what is left counts against the rates. It does
// no I/O and reads no clock.
class FloodGuard {
 public:
  enum class Waste : uint8_t {
    kFrame,         // It neither carries nor ends a message.
    kWindowUpdate,  // The same, but what we send earns these in proportion to its size.
    kReset,         // The peer's fault has cost a stream.
    kRefusal,       // A stream was refused for a reason that the peer could not have known.
    kCancel,        // See `IsHasty`.
  };

  // Whether cancelling an unanswered stream of that age is waste. A caller that has named its
  // deadline is expected to give up, and sooner than a person would.
  static bool IsHasty(Duration age, bool has_deadline);

  void OnStreamOpened() { Earn(frames_, kFramesPerStream); }
  void OnStreamCompleted() {
    Earn(resets_, 1, kMaxEarnedStreams);
    Earn(cancels_, 1, kMaxEarnedStreams);
  }
  // Both for a frame with a payload.
  void OnDataReceived() { Earn(frames_, kFramesPerData); }
  void OnDataSent(size_t size) {
    Earn(frames_, kFramesPerData);
    Earn(updates_, 2 + size / kBytesPerUpdate);
  }

  // The peer may have used up the stream's `window` before it hears of our reset.
  void OnResetSent(int64_t window);
  // Whether that explains a DATA frame with this payload on a closed stream.
  [[nodiscard]] bool ExcuseLateData(size_t size);

  void Count(Waste waste, const Options::Http2& options, MonotonicTime now);

  // The first limit that was passed.
  std::optional<Limit> exceeded() const { return exceeded_; }
  // Whether more waste has followed that than can have been on its way.
  bool persists() const { return persists_; }
  // The work that was not earned, in units of one small frame. It wraps.
  uint32_t wasted() const { return wasted_; }

 private:
  // A PRIORITY, a WINDOW_UPDATE, and an end and a reset that cross ours.
  static constexpr uint32_t kFramesPerStream = 4;
  static constexpr uint32_t kFramesPerData = 2;
  // Some readers return each small read, to the stream and to the connection.
  static constexpr uint32_t kBytesPerUpdate = 256;

  // Savings are bounded, or a long honest life would pay for a flood of any length. This many
  // answer a whole first window of one-byte frames.
  static constexpr uint32_t kMaxEarnedFrames = 1 << 17;
  static constexpr uint32_t kMaxEarnedStreams = 10'000;

  static void Earn(uint32_t& savings, size_t amount, uint32_t most = kMaxEarnedFrames) {
    savings = amount < most - savings ? savings + amount : most;
  }

  bool IsEarned(Waste waste);

  // Savings.
  uint32_t frames_ = 0;
  uint32_t updates_ = 1;  // The one that sizes the connection's window.
  uint32_t resets_ = 0;
  uint32_t cancels_ = 0;
  uint32_t refusals_ = 4096;  // For the connection's life.
  uint32_t late_bytes_ = 0;

  RateWindow frame_rate_;  // Once a limit is passed, of all waste.
  RateWindow reset_rate_;
  RateWindow cancel_rate_;
  uint32_t wasted_ = 0;
  std::optional<Limit> exceeded_;
  bool persists_ = false;
};

}  // namespace outrider::http2
