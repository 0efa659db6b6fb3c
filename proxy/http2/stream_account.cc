#include "proxy/http2/stream_account.h"

#include <algorithm>
#include <utility>

#include "proxy/buffer/block_pool.h"

namespace outrider::http2 {

StreamAccount::~StreamAccount() {
  lender_.Update(loan_, 0);
  if (counted_) lender_.CountStreams(-1);
}

uint32_t StreamAccount::Replenish(const BufferBudget& budget, std::optional<uint64_t> body_left,
                                  const Options::Http2& options) {
  // Some peers send even an empty last frame only while the window is open.
  const uint64_t needed = std::max<uint64_t>(body_left.value_or(UINT64_MAX), 1);
  const uint64_t allowance = std::max<uint64_t>(lender_.Affordable(loan_, appetite_.wanted() / 2),
                                                budget.initial_window());
  const uint64_t wanted = std::min(
      {std::max<uint64_t>(appetite_.wanted(), budget.initial_window() / 2 + 1), needed, allowance});
  const uint64_t affordable = Excess(
      std::min(budget.AffordableWindow(claim_.window + frame_left_), allowance), frame_left_);
  return window_.Replenish(wanted, {.margin = options.stream_window_margin_size,
                                    .maximum = std::min(options.max_stream_window_size, affordable),
                                    .threshold = options.stream_window_update_threshold});
}

size_t StreamAccount::SendRoom(const BufferBudget& budget, size_t queued, uint64_t extra,
                               const Options::Http2& options,
                               absl::FunctionRef<uint64_t()> sendable) const {
  uint64_t limit = std::min(options.max_stream_buffer_size + extra,
                            std::max<uint64_t>(queued, budget.own_send_room()) + budget.spare());
  // Many connections that take nothing would each borrow all they may. So once the worker holds
  // much, a stream borrows only what it could send at once.
  const uint64_t much =
      std::min<uint64_t>(options.max_connection_buffer_size / 4, lender_.capacity() / 8);
  if (std::cmp_greater(BlockPool::Local().usage().in_use_bytes.value(), much)) {
    limit = std::min(limit, budget.own_send_room() + extra + sendable());
  }
  return Excess(limit, queued);
}

void StreamAccount::Update(BufferBudget& budget, Holdings holdings, uint32_t first_window) {
  const auto [received, queued, receiving] = holdings;
  const uint64_t window = receiving ? std::max<int64_t>(window_.size(), 0) : 0;
  budget.Update(claim_, window, received + (receiving ? frame_left_ : 0), queued);
  lender_.Update(loan_, received + Excess(window, first_window));
  if (std::exchange(counted_, receiving) != receiving) lender_.CountStreams(receiving ? 1 : -1);
}

}  // namespace outrider::http2
