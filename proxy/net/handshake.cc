#include "proxy/net/handshake.h"

#include <cerrno>
#include <memory>
#include <utility>

#include "proxy/net/transport.h"

namespace outrider {

void Handshake::Begin(Transport& transport) {
  const IoContext& io = transport.io_;
  transport.work().read_task.Cancel();
  transport.work().read_task.Rename(TaskName::kHandshake);
  if (transport.side_ == Side::kDownstream) {
    if (io.stats.waiting_handshakes.value() >= io.options.scheduler.max_waiting_handshakes) {
      transport.CountHit(Limit::kMaxWaitingHandshakes);
      End(transport, HandshakeResult::kShed);
      return transport.Reset();
    }
    in_backlog_ = true;
    transport.tls_->received().Compact();
  }
  Schedule(transport);
}

void Handshake::Schedule(Transport& transport) const {
  IoContext& io = transport.io_;
  Task& task = transport.work().read_task;
  if (in_backlog_ && !task.linked()) io.stats.waiting_handshakes.Add(1);
  if (!in_backlog_ || !transport.hung_up_) return io.loop.ScheduleHandshake(task, !in_backlog_);
  // Seeing off a client that has left is light work, and frees its place.
  task.Cancel();
  io.loop.Schedule(task, TaskClass::kNormal);
}

void Handshake::LeaveBacklog(IoContext& io) const {
  if (in_backlog_) io.stats.waiting_handshakes.Add(-1);
}

void Handshake::End(Transport& transport, HandshakeResult result) {
  Task& task = transport.work().read_task;
  if (task.linked()) LeaveBacklog(transport.io_);
  in_backlog_ = false;
  transport.state_ = Transport::State::kOpen;
  task.Rename(transport.read_task_name());
  const auto side = static_cast<size_t>(transport.side_);
  transport.io_.stats.handshakes[side][static_cast<size_t>(result)].Add();
}

void Handshake::Step(Transport& transport) {
  using Progress = tls::Session::Progress;
  IoContext& io = transport.io_;
  TransportReader& reader = transport.reader_;
  tls::Session& session = *transport.tls_;
  LeaveBacklog(io);
  if (in_backlog_) {
    // Otherwise, under lasting overload, every signature would go to a client about to time out.
    if (io.loop.now() - io.loop.woken() > io.options.http.head_timeout / 4 * 3) {
      transport.CountHit(Limit::kHeadTimeout);
      End(transport, HandshakeResult::kShed);
      return transport.Fail(ETIMEDOUT);
    }
    reader.OnReadable();  // The client may have left since the poll.
  }
  if (reader.readable()) reader.Receive(transport, session.received(), Transport::kUnlimited);
  if (transport.closed()) return;
  const Progress progress =
      session.Handshake(/*peer_left=*/transport.hung_up_ || reader.socket_ended());
  if (!session.sending().empty()) {
    in_backlog_ = false;
    transport.ScheduleFlush();
  }
  if (progress == Progress::kNeedsInput) {
    if (reader.socket_ended()) return transport.Fail(ECONNRESET);
    if (reader.readable()) Schedule(transport);
    return;
  }
  if (progress == Progress::kFailed) {
    End(transport, HandshakeResult::kFailed);
    const std::unique_ptr<tls::Session> failed = std::move(transport.tls_);
    transport.output() = std::move(failed->sending());
    return transport.handler_->OnHandshakeFailed(failed->fault());
  }
  End(transport, session.resumed() ? HandshakeResult::kResumed : HandshakeResult::kFull);
  transport.handler_->OnOpen();
  if (transport.open()) reader.Decrypt(transport);
  if (transport.has_news()) transport.ResumeInput();
}

}  // namespace outrider
