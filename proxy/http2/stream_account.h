#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "api/options.h"
#include "proxy/http2/buffer_budget.h"
#include "proxy/http2/receive_window.h"
#include "proxy/net/buffer_lender.h"

namespace outrider::http2 {

// One stream's share of memory. It decides how much window the stream grants and how much it may
// queue to send, within its connection's BufferBudget and its worker's BufferLender. It does no I/O
// and reads no clock.
class StreamAccount {
 public:
  // What the stream has in hand.
  struct Holdings {
    size_t received;  // Waits for its handler.
    size_t queued;    // Waits to be sent.
    bool receiving;   // The peer may send more.
  };

  // `lender` is the worker's, which outlives a connection that has been retired.
  StreamAccount(BufferLender& lender, uint32_t first_window)
      : lender_(lender), window_(first_window) {}
  StreamAccount(const StreamAccount&) = delete;
  ~StreamAccount();

  // What the peer may still send. The second is never negative, and is as of the last `Update`.
  int64_t window() const { return window_.size(); }
  uint64_t claimed_window() const { return claim_.window; }
  void ShiftWindow(int64_t change) { window_.Shift(change); }

  // A piece of a DATA frame has come, of which `left` is yet to. Returns false if it is beyond the
  // window.
  [[nodiscard]] bool Consume(uint32_t size, uint32_t left) {
    frame_left_ = left;
    return window_.Consume(size);
  }
  void OnDelivered(size_t size, MonotonicTime now) { appetite_.Record(size, now); }

  // The increment for a WINDOW_UPDATE, or zero, if the body has `body_left` to come.
  uint32_t Replenish(const BufferBudget& budget, std::optional<uint64_t> body_left,
                     const Options::Http2& options);

  // How many more bytes it may queue beyond `queued`. `extra` is allowed on top of the options.
  // `sendable` tells what could go out at once, and is asked only when memory is short.
  size_t SendRoom(const BufferBudget& budget, size_t queued, uint64_t extra,
                  const Options::Http2& options, absl::FunctionRef<uint64_t()> sendable) const;

  // Brings the budget and the lender up to date. Every stream has `first_window` without a loan.
  void Update(BufferBudget& budget, Holdings holdings, uint32_t first_window);

 private:
  BufferLender& lender_;
  int64_t loan_ = 0;
  BufferBudget::Claim claim_;
  ReceiveWindow window_;
  Appetite appetite_;
  uint32_t frame_left_ = 0;  // Taken from the window, and yet to arrive.
  bool counted_ = false;     // By the lender, among the streams that may receive.
};

}  // namespace outrider::http2
