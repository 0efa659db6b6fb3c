// The part of `Stream` that receives.
#include <algorithm>
#include <limits>
#include <utility>

#include "proxy/http2/connection.h"
#include "proxy/http2/frame_writer.h"
#include "proxy/http2/stream.h"

namespace outrider::http2 {
namespace {

constexpr Error kWrongBodyLength = {ErrorCode::kProtocolError,
                                    "the body's length differs from content-length"};
constexpr Error kAfterEnd = {ErrorCode::kStreamClosed, "a frame follows the end of its stream"};

Failure ResetByApplication(ErrorCode code, bool answered) {
  if (code == ErrorCode::kRefusedStream && !answered) {
    return {ErrorType::kDestinationUnavailable, 503, "the application refused the stream",
            Failure::Reach::kNotProcessed};
  }
  if (code == ErrorCode::kHttp11Required && !answered) return Failure::NeedsHttp1();
  Failure failure = Failure::Terminated("the application reset the stream");
  // These two would tell a client that it may send the request again.
  if (code != ErrorCode::kRefusedStream && code != ErrorCode::kHttp11Required) {
    failure.reset_code = static_cast<uint32_t>(code);
  }
  return failure;
}

}  // namespace

HeadBuilder::Kind Stream::expected_block() const {
  if (head_received_) return HeadBuilder::Kind::kTrailers;
  return is_server() ? HeadBuilder::Kind::kRequest : HeadBuilder::Kind::kResponse;
}

void Stream::ReceiveBlock(HeadBuilder& builder, bool end) {
  if (reset_) return;
  if (remote_ended_) return Reject(kAfterEnd);
  const HeadBuilder::Verdict verdict = builder.Finish();
  if (verdict != HeadBuilder::Verdict::kGood) return RefuseBlock(verdict, builder.cause(), end);
  has_deadline_ = builder.has_deadline();
  if (!head_received_) return ReceiveHead(builder.TakeHead(), end);
  if (!end) return Reject({ErrorCode::kProtocolError, "trailers do not end the stream"});
  if (!CountBody(0, end)) return Reject(kWrongBodyLength);
  received_trailers_ = builder.TakeHead();
  remote_ended_ = true;
  connection_.readable_.PushBack(*this);
  Settle();
}

void Stream::RefuseBlock(HeadBuilder::Verdict verdict, std::string_view cause, bool end) {
  if (verdict == HeadBuilder::Verdict::kMalformed)
    return Reject({ErrorCode::kProtocolError, cause});
  head_received_ = true;
  remote_ended_ = end_delivered_ = end;
  if (verdict == HeadBuilder::Verdict::kConnect) return Fail(Failure::BadRequest(cause, 501));
  faulty_ = true;
  connection_.Count(FloodGuard::Waste::kReset);
  const bool many = verdict == HeadBuilder::Verdict::kTooMany;
  Fail(Failure::HeadTooLarge(is_server(), many ? Limit::kMaxHeaders : Limit::kMaxHeaderBytes));
}

void Stream::ReceiveHead(HeadPtr head, bool end) {
  if (head->interim()) {
    if (end) return Reject({ErrorCode::kProtocolError, "an interim response ends the stream"});
    if (handler_ != nullptr) handler_->OnHead(std::move(head), /*end=*/false);
    return;
  }
  // An extended CONNECT, or its acceptance. The handler sees a message with no body, and then calls
  // `Switch` if it wants the bytes that follow.
  if (is_server() ? !head->upgrade().empty() : upgrading_ && head->status() < 300) {
    if (!is_server()) {
      head->control().status = 101;
      head->control().upgrade = head->Store("websocket");
    }
    upgrading_ = true;
  } else {
    if (std::exchange(upgrading_, false)) SendData(outbox_, 0, /*end=*/true);
    const bool bodiless = !is_server() && IsBodiless(head->status(), head_request_);
    body_left_ = bodiless ? 0 : head->control().content_length;
    if (!CountBody(0, end)) return Reject(kWrongBodyLength);
  }
  head_received_ = true;
  remote_ended_ = end;
  head_ended_ = end || upgrading_ || (is_server() && body_left_ == 0);
  held_head_ = std::move(head);
  // A request waits for the rest of the input, which may cancel it.
  if (!is_server() && handler_ != nullptr) DeliverHead();
  if (!end_delivered_ && !retired_) connection_.readable_.PushBack(*this);
  Settle();
}

void Stream::DeliverHead() {
  // See `deliverable`. The handler has no deadline yet for an end that does not come.
  if (head_ended_ && !remote_ended_ && !upgrading_) {
    const MonotonicTime deadline = opened_ + connection_.transport_.io().options.http.stall_timeout;
    if (connection_.now() < deadline) return connection_.WakeBy(deadline);
    return Fail(Failure::BadRequest("the request did not end within http.stall_timeout", 408)
                    .At(Limit::kStallTimeout));
  }
  end_delivered_ = head_ended_;
  handler_->OnHead(std::move(held_head_), head_ended_);
}

outrider::Stream& Stream::Switch(Handler& next, Protocol /*protocol*/) {
  if (owned_handler_) connection_.transport_.io().loop.Retire(std::move(owned_handler_));
  handler_ = &next;
  upgrading_ = end_delivered_ = false;
  Resume();
  return *this;
}

void Stream::ReceiveData(Chain& from, const Frame& frame) {
  const size_t size = frame.data_size;
  const bool end = (frame.flags & kEndStream) != 0;
  std::optional<Error> error;
  if (remote_ended_) {
    error = kAfterEnd;
  } else if (!head_received_) {
    error = {ErrorCode::kProtocolError, "DATA comes before the head"};
  } else if (!receive_window_.Consume(frame.flow_size)) {
    error = {ErrorCode::kFlowControlError, "DATA exceeds the stream's window"};
  } else if (!CountBody(size, end)) {
    error = kWrongBodyLength;
  }
  if (error || reset_) {
    from.Drop(size);
    if (error && !reset_) Reject(*error);
    return;
  }
  remote_ended_ = end;
  frame_left_ = frame.data_left;
  if (handler_ == nullptr) {
    from.Drop(size);
    return Settle();
  }
  const bool may_hold_back = is_server() && body_left_ == 0 && !end;
  if (!inbox_.empty() || held_head_ || may_hold_back || upgrading_ || handler_->Wanted() < size) {
    inbox_.MoveFrom(from, size);
  } else if (size > 0 || end) {
    appetite_.Record(size, connection_.now());
    end_delivered_ = end;
    handler_->OnData(from, size, end);
  }
  if (!end_delivered_ && !retired_) connection_.readable_.PushBack(*this);
  Settle();
}

// §8.1.1.
bool Stream::CountBody(size_t size, bool end) {
  if (!body_left_) return true;
  if (size > *body_left_) return false;
  *body_left_ -= size;
  return !end || *body_left_ == 0;
}

// An HTTP/1 application takes a request for complete once it has the declared length. So the last
// byte, or the head of an empty request, waits until the client has shown that nothing follows.
size_t Stream::deliverable() const {
  const bool hold_back = is_server() && body_left_ == 0 && !remote_ended_ && !inbox_.empty();
  return inbox_.size() - (hold_back ? 1 : 0);
}

void Stream::Read() {
  Deliver(/*all=*/false);
  if (retired_) return;
  inbox_.Compact();
  Settle();
  GrantWindow();
  // The application's reset came behind a whole response, which has now been passed on.
  if (reset_ && end_delivered_) Fail(ResetByApplication(ErrorCode::kNoError, /*answered=*/true));
}

void Stream::Deliver(bool all) {
  if (held_head_ && handler_ != nullptr) DeliverHead();
  if (handler_ == nullptr || end_delivered_ || !head_received_ || held_head_) return;
  bool complete = false;
  do {
    const size_t size = all ? deliverable() : std::min(deliverable(), handler_->Wanted());
    complete = remote_ended_ && size == inbox_.size();
    end_delivered_ = complete && !received_trailers_;
    if (size == 0 && !end_delivered_) break;
    appetite_.Record(size, connection_.now());
    handler_->OnData(inbox_, size, end_delivered_);
  } while (handler_ != nullptr && !complete);
  if (complete && received_trailers_ && handler_ != nullptr) {
    end_delivered_ = true;
    handler_->OnTrailers(std::move(received_trailers_));
  }
}

void Stream::GrantWindow() {
  if (handler_ == nullptr || remote_ended_ || reset_ || deliverable() > 0) return;
  if (!head_received_ || held_head_ || handler_->Wanted() == 0) return;
  const BufferBudget& budget = connection_.budget_;
  const Options::Http2& options = connection_.options();
  // Some peers send even an empty last frame only while the window is open.
  const uint64_t needed =
      std::max<uint64_t>(body_left_.value_or(std::numeric_limits<uint64_t>::max()), 1);
  const uint64_t allowance = std::max<uint64_t>(lender_.Affordable(loan_, appetite_.wanted() / 2),
                                                budget.initial_window());
  const uint64_t wanted = std::min(
      {std::max<uint64_t>(appetite_.wanted(), budget.initial_window() / 2 + 1), needed, allowance});
  const uint64_t affordable = Excess(
      std::min(budget.AffordableWindow(claim_.window + frame_left_), allowance), frame_left_);
  const uint32_t increment = receive_window_.Replenish(
      wanted, {.margin = options.stream_window_margin_size,
               .maximum = std::min(options.max_stream_window_size, affordable),
               .threshold = options.stream_window_update_threshold});
  if (increment == 0) return;
  WriteWindowUpdate(id_, increment, connection_.Output());
  UpdateClaim();
}

void Stream::Resume() {
  if (end_delivered_ || retired_) return;
  connection_.readable_.PushBack(*this);
  connection_.transport_.ResumeInput();
}

void Stream::ShiftReceiveWindow(int64_t change) {
  receive_window_.Shift(change);
  connection_.readable_.PushBack(*this);
}

bool Stream::IsTooYoungToCancel() const {
  return !head_sent_ && FloodGuard::IsHasty(connection_.now() - opened_, has_deadline_);
}

void Stream::ReceiveReset(ErrorCode code) {
  if (is_server()) {
    Failure failure = Failure::ClientGone("the client reset the stream");
    failure.reset_code = static_cast<uint32_t>(code);
    return Abandon(failure);
  }
  if (!remote_ended_) return Abandon(ResetByApplication(code, head_received_));
  // §8.1: the response stands.
  StopSending();
  Read();
}

}  // namespace outrider::http2
