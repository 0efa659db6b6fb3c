#include "proxy/http2/send_queue.h"

#include <algorithm>
#include <utility>

#include "proxy/http2/connection.h"

namespace outrider::http2 {
namespace {

// A batch with less room than this is full.
constexpr size_t kMinBatchRoom = 256;

}  // namespace

// What one more DATA frame may carry in the write that is being gathered.
size_t SendQueue::BatchRoom(const Connection& connection) {
  const Transport& transport = connection.transport_;
  const size_t batch =
      std::min<size_t>(connection.options().write_coalesce_size, transport.queue_limit());
  return Excess(batch, transport.backlog() + kFrameHeaderSize);
}

bool SendQueue::MaySend(Connection& connection, SendWindow& window, size_t queued) {
  if (window.Allows(queued)) return true;
  if (window.size() <= 0) return false;
  if (connection.now() < window.patience_end()) {
    connection.WakeBy(window.patience_end());
    return false;
  }
  if (window.GiveUpWaiting()) connection.transport_.CountHit(Limit::kStreamWindowDataThreshold);
  return true;
}

bool SendQueue::MayWriteAtOnce(const Connection& connection, size_t size) const {
  return sendable_.empty() && connection.peer_spoke_ && std::cmp_less_equal(size, window_.size()) &&
         size <= std::min<size_t>(BatchRoom(connection), connection.peer_.max_frame_size);
}

size_t SendQueue::SendableNow(const Connection& connection) const {
  if (BatchRoom(connection) < kMinBatchRoom) return 0;
  return std::min<size_t>(window_.size(), connection.transport_.queue_limit());
}

bool SendQueue::IsBlocked(const Connection& connection) const {
  return window_.size() <= 0 || sendable_.empty() || !connection.peer_spoke_;
}

// After `Upgrade: h2c` some clients have little room for frames until they have sent their preface.
void SendQueue::Write(Connection& connection) {
  Transport& transport = connection.transport_;
  while (!sendable_.empty() && connection.peer_spoke_ && transport.open() &&
         MaySend(connection, window_, sendable_.front().unsent_size())) {
    if (BatchRoom(connection) < kMinBatchRoom) {
      transport.Flush(/*batch_size=*/0);
      if (BatchRoom(connection) < kMinBatchRoom) return;
    }
    Stream& stream = sendable_.PopFront();
    // Larger frames would keep the other streams longer from their turns.
    const size_t limit = sendable_.empty() ? connection.peer_.max_frame_size : kDefaultMaxFrameSize;
    stream.WriteData(std::min({BatchRoom(connection), limit, static_cast<size_t>(window_.size())}));
  }
}

void SendQueue::OfferCredit() {
  for (Stream& stream : starved_) stream.OfferCredit();
}

}  // namespace outrider::http2
