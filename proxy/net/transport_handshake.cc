// A Transport's TLS handshake.
#include <cerrno>
#include <utility>

#include "proxy/net/transport.h"

namespace outrider {

void Transport::StartTls(std::unique_ptr<tls::Session> session) {
  tls_ = std::move(session);
  tls_->received() = std::move(input_);
  input_ended_ = false;
  state_ = State::kHandshaking;
  read_task_.Rename(TaskName::kHandshake);
  ScheduleRead();
}

void Transport::ScheduleHandshake() { io_.loop.Schedule(read_task_, TaskClass::kHeavy); }

void Transport::EndHandshake(HandshakeResult result) {
  io_.stats.handshakes[static_cast<size_t>(side_)][static_cast<size_t>(result)].Add();
}

void Transport::Handshake() {
  if (readable_) Receive(tls_->received(), kUnlimited);
  if (state_ == State::kClosed) return;
  const tls::Session::Progress progress = tls_->Handshake();
  io_.loop.ScheduleFlush(flush_task_);
  if (progress == tls::Session::Progress::kNeedsInput) {
    if (socket_ended_) return Fail(ECONNRESET);
    if (readable_) ScheduleRead();
    return;
  }
  state_ = State::kOpen;
  read_task_.Rename(ReadTaskName(side_));
  if (progress == tls::Session::Progress::kFailed) {
    const std::unique_ptr<tls::Session> failed = std::move(tls_);
    output_ = std::move(failed->sending());
    return handler_->OnHandshakeFailed(failed->fault());
  }
  handler_->OnOpen();
  if (open()) Decrypt();
  if (has_news()) ResumeInput();
}

}  // namespace outrider
