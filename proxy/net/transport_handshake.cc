// A Transport's TLS handshake. A client waits in the backlog until its hello is answered, which is
// where the signature is made. Handshakes past that point, and our own, go ahead of the backlog.
#include <cerrno>
#include <utility>

#include "proxy/net/transport.h"

namespace outrider {

void Transport::StartTls(std::unique_ptr<tls::Session> session) {
  tls_ = std::move(session);
  tls_->received() = std::move(input());
  input_ended_ = false;
  state_ = State::kHandshaking;
  work().read_task.Cancel();
  work().read_task.Rename(TaskName::kHandshake);
  if (side_ == Side::kDownstream) {
    if (io_.stats.waiting_handshakes.value() >= io_.options.scheduler.max_waiting_handshakes) {
      CountHit(Limit::kMaxWaitingHandshakes);
      EndHandshake(HandshakeResult::kShed);
      return Reset();
    }
    in_backlog_ = true;
    tls_->received().Compact();
  }
  ScheduleHandshake();
}

void Transport::ScheduleHandshake() {
  if (in_backlog_ && !work().read_task.linked()) io_.stats.waiting_handshakes.Add(1);
  if (!in_backlog_ || !hung_up_) return io_.loop.ScheduleHandshake(work().read_task, !in_backlog_);
  // Seeing off a client that has left is light work, and frees its place.
  work().read_task.Cancel();
  io_.loop.Schedule(work().read_task, TaskClass::kNormal);
}

void Transport::LeaveBacklog() {
  if (in_backlog_) io_.stats.waiting_handshakes.Add(-1);
}

void Transport::EndHandshake(HandshakeResult result) {
  if (work().read_task.linked()) LeaveBacklog();
  in_backlog_ = false;
  state_ = State::kOpen;
  work().read_task.Rename(ReadTaskName(side_));
  io_.stats.handshakes[static_cast<size_t>(side_)][static_cast<size_t>(result)].Add();
}

void Transport::Handshake() {
  LeaveBacklog();
  if (in_backlog_) {
    // Otherwise, under lasting overload, every signature would go to a client about to time out.
    if (io_.loop.now() - io_.loop.woken() > io_.options.http.head_timeout / 4 * 3) {
      CountHit(Limit::kHeadTimeout);
      EndHandshake(HandshakeResult::kShed);
      return Fail(ETIMEDOUT);
    }
    readable_ = true;  // It may have left since the poll.
  }
  if (readable_) Receive(tls_->received(), kUnlimited);
  if (state_ == State::kClosed) return;
  const tls::Session::Progress progress = tls_->Handshake(/*peer_left=*/hung_up_ || socket_ended_);
  if (!tls_->sending().empty()) {
    in_backlog_ = false;
    ScheduleFlush();
  }
  if (progress == tls::Session::Progress::kNeedsInput) {
    if (socket_ended_) return Fail(ECONNRESET);
    if (readable_) ScheduleHandshake();
    return;
  }
  if (progress == tls::Session::Progress::kFailed) {
    EndHandshake(HandshakeResult::kFailed);
    const std::unique_ptr<tls::Session> failed = std::move(tls_);
    output() = std::move(failed->sending());
    return handler_->OnHandshakeFailed(failed->fault());
  }
  EndHandshake(tls_->resumed() ? HandshakeResult::kResumed : HandshakeResult::kFull);
  handler_->OnOpen();
  if (open()) Decrypt();
  if (has_news()) ResumeInput();
}

}  // namespace outrider
