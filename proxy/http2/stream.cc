#include "proxy/http2/stream.h"

#include <algorithm>
#include <utility>

#include "proxy/buffer/block_pool.h"
#include "proxy/http2/connection.h"
#include "proxy/http2/frame_writer.h"

namespace outrider::http2 {

Stream::Stream(Connection& connection, uint32_t id)
    : connection_(connection),
      lender_(connection.lender()),
      opened_(connection.now()),
      id_(id),
      receive_window_(connection.initial_receive_window()),
      send_window_(connection.peer_.initial_window_size) {}

Stream::~Stream() {
  lender_.Update(loan_, 0);
  if (receiving_) lender_.CountStreams(-1);
}

void Stream::SetHandler(std::unique_ptr<Handler> handler) {
  owned_handler_ = std::move(handler);
  handler_ = owned_handler_.get();
}

bool Stream::is_server() const { return connection_.role_ == Role::kServer; }

void Stream::OnWake() {
  QueueForSending();
  if (held_head_) Resume();
}

// Sending.

void Stream::SendHead(const Head& head, bool end) {
  if (reset_) return;
  head_request_ = head_request_ || head.method() == "HEAD";
  if (!is_server() && !head.upgrade().empty()) {
    upgrading_ = true;
    end = false;
  }
  head_sent_ = head_sent_ || !head.interim() || head.status() == 101;
  connection_.WriteHead(id_, head, end);
  end_queued_ = local_ended_ = end;
  Settle();
}

void Stream::SendData(Chain& from, size_t size, bool end) {
  if (reset_) return from.Drop(size);
  end_queued_ = end;
  if (outbox_.empty() && (size == 0 || (std::cmp_less_equal(size, send_window_.size()) &&
                                        connection_.MayWriteAtOnce(size)))) {
    if (size > 0) connection_.guard_.OnDataSent(size);
    if (size > 0 || end) WriteDataFrame(from, size, end);
    return Settle();
  }
  outbox_.MoveFrom(from, size);
  QueueForSending();
  connection_.WriteData();
  outbox_.Compact();
  Settle();
}

void Stream::SendTrailers(const Head& trailers) {
  if (reset_) return;
  if (outbox_.empty()) return SendHead(trailers, /*end=*/true);
  end_queued_ = true;
  unsent_trailers_ = trailers.CopyFields();
}

bool Stream::TakesFileRanges() const { return is_server(); }

void Stream::QueueForSending() {
  if (!outbox_.empty() && connection_.MaySend(send_window_, outbox_.size())) {
    if (!ListNode<SendableTag>::linked()) connection_.sendable_.PushBack(*this);
  } else {
    ListNode<SendableTag>::Unlink();
  }
}

void Stream::WriteData(size_t limit) {
  const size_t size = std::min({limit, outbox_.size(), static_cast<size_t>(send_window_.size())});
  // A dribble does not earn the frames that keep it going.
  if (size >= SendWindow::kTinySize || size == outbox_.size()) connection_.guard_.OnDataSent(size);
  WriteDataFrame(outbox_, size, end_queued_ && !unsent_trailers_ && size == outbox_.size());
  if (outbox_.empty() && unsent_trailers_) {
    connection_.WriteHead(id_, *std::exchange(unsent_trailers_, nullptr), /*end=*/true);
    local_ended_ = true;
  }
  QueueForSending();
  Settle();
}

// Before its frame begins, since half a frame cannot be taken back.
bool Stream::ReadyFile(Chain& from, size_t size) {
  if (!connection_.transport_.takes_unseen()) return from.Load(size);
  return from.FileIsWhole(connection_.now().time_since_epoch().count());
}

void Stream::WriteDataFrame(Chain& from, size_t size, bool end) {
  if (size > 0 && from.begin().in_file() && !ReadyFile(from, size)) {
    from.Drop(size);
    StopSending();
    return connection_.Abort({ErrorCode::kInternalError, "a file could not be read to its end"});
  }
  Chain& out = connection_.Output();
  WriteFrameHeader(FrameType::kData, end ? kEndStream : 0, id_, size, out);
  out.MoveFrom(from, size);
  send_window_.Consume(size);
  connection_.send_window_.Consume(size);
  local_ended_ = end;
}

size_t Stream::room() const {
  const Options& options = connection_.transport_.io().options;
  const BufferBudget& budget = connection_.budget_;
  const uint64_t extra = is_server() ? options.http.response_buffer_size : 0;
  uint64_t limit =
      std::min(options.http2.max_stream_buffer_size + extra,
               std::max<uint64_t>(outbox_.size(), budget.own_send_room()) + budget.spare());
  // Many connections that take nothing would each borrow all they may. So once the worker holds
  // much, a stream borrows only what it could send at once.
  if (std::cmp_greater(BlockPool::Local().usage().in_use_bytes.value(),
                       std::min<uint64_t>(options.http2.max_connection_buffer_size / 4,
                                          lender_.capacity() / 8))) {
    const uint64_t sendable =
        std::min<uint64_t>(std::max<int64_t>(send_window_.size(), 0), connection_.sendable_now());
    limit = std::min(limit, budget.own_send_room() + extra + sendable);
  }
  return Excess(limit, outbox_.size());
}

size_t Stream::Credit() {
  const size_t credit = ListNode<StarvedTag>::linked() ? 0 : room();
  if (credit == 0 && !ListNode<StarvedTag>::linked()) connection_.starved_.PushBack(*this);
  return credit;
}

void Stream::OfferCredit() {
  if (room() < std::min<uint64_t>(outbox_.size(), kDefaultMaxFrameSize)) return;
  ListNode<StarvedTag>::Unlink();
  if (handler_ != nullptr) handler_->OnCredit();
}

void Stream::ReceiveWindowUpdate(uint32_t increment) {
  if (reset_) return;
  if (increment == 0) return Reject({ErrorCode::kProtocolError, "WINDOW_UPDATE adds nothing"});
  if (!connection_.Grant(send_window_, increment)) {
    return Reject({ErrorCode::kFlowControlError, "WINDOW_UPDATE overflows the stream's window"});
  }
  QueueForSending();
}

bool Stream::ShiftSendWindow(int64_t change) {
  send_window_.Declare(connection_.peer_.initial_window_size);
  if (!connection_.Grant(send_window_, change)) return false;
  QueueForSending();
  return true;
}

// Ending.

void Stream::Close(uint32_t reset_code) {
  handler_ = nullptr;
  inbox_.Clear();
  if (!end_queued_ || (!is_server() && !remote_ended_)) {
    const ErrorCode usual = is_server() ? ErrorCode::kInternalError : ErrorCode::kCancel;
    Reset(reset_code != 0 ? static_cast<ErrorCode>(reset_code) : usual);
  }
  Settle();
}

void Stream::CloseConnection() {
  handler_ = nullptr;
  inbox_.Clear();
  connection_.Fail({ErrorCode::kInternalError, "a response could not be completed"});
}

void Stream::Reject(const Error& error) {
  if (!reset_) {
    connection_.WriteReset(id_, error.code);
    connection_.Count(FloodGuard::Waste::kReset);
  }
  faulty_ = true;
  StopSending();
  Fail(is_server() ? Failure::BadRequest(error.cause) : Failure::BadResponse(error.cause));
}

void Stream::Abandon(const Failure& failure) {
  StopSending();
  Fail(failure);
}

void Stream::Cut(const Failure& failure) {
  Fail(failure);
  Reset(ErrorCode::kCancel);
  Settle();
}

void Stream::Fail(const Failure& failure) {
  // What the application sent before it failed is still the client's.
  if (!is_server()) Deliver(/*all=*/true);
  if (handler_ != nullptr) handler_->OnFailure(failure);
  Settle();
}

void Stream::Reset(ErrorCode code) {
  if (!reset_ && !(local_ended_ && remote_ended_)) connection_.WriteReset(id_, code);
  StopSending();
}

void Stream::StopSending() {
  reset_ = true;
  outbox_.Clear();
  ListNode<SendableTag>::Unlink();
  ListNode<StarvedTag>::Unlink();
}

void Stream::UpdateClaim() {
  const int64_t window = reset_ || remote_ended_ ? 0 : std::max<int64_t>(receive_window_.size(), 0);
  connection_.budget_.Update(claim_, window, inbox_.size() + (reset_ ? 0 : frame_left_),
                             outbox_.size());
  lender_.Update(loan_, inbox_.size() + Excess(window, connection_.initial_receive_window()));
  const bool receiving = !reset_ && !remote_ended_;
  if (std::exchange(receiving_, receiving) != receiving) lender_.CountStreams(receiving ? 1 : -1);
}

// Brings the connection's accounts up to date, and leaves it once nothing more can happen.
void Stream::Settle() {
  if (retired_) return;
  // §8.1: the response is out, and nobody wants the rest of the request.
  if (handler_ == nullptr && local_ended_ && !remote_ended_) Reset(ErrorCode::kNoError);
  UpdateClaim();
  if (!reset_ && !(local_ended_ && remote_ended_)) return;
  if (!std::exchange(closed_, true)) {
    --connection_.open_streams_;
    const bool answered = is_server() ? local_ended_ : remote_ended_;
    if (answered && !faulty_) connection_.guard_.OnStreamCompleted();
  }
  // While it holds bytes, its share of the budget is not free for another stream.
  if (!inbox_.empty()) return;
  if (std::exchange(counted_, false)) --connection_.counted_streams_;
  if (handler_ != nullptr) return;
  retired_ = true;
  ListNode<StarvedTag>::Unlink();
  ListNode<ReadableTag>::Unlink();
  connection_.Remove(*this);
}

}  // namespace outrider::http2
