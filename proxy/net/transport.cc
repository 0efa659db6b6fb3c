#include "proxy/net/transport.h"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <utility>

#include "proxy/log/log.h"
#include "proxy/net/socket.h"
#include "proxy/net/transport_activity.h"

namespace outrider {
namespace {

// Progress is sampled this many times per http.stall_timeout.
constexpr int kChecksPerStall = 4;

// A lingering close ends after one such interval of silence with everything acknowledged, or after
// that many in which the peer only kept sending.
constexpr Duration kLingerInterval = std::chrono::seconds(1);
constexpr int kMaxLingerChecks = 30;

TaskName WriteTaskName(Side side) {
  return side == Side::kDownstream ? TaskName::kDownstreamWrite : TaskName::kUpstreamWrite;
}

}  // namespace

Transport::Work::Work(Transport& owner)
    : read_task(
          owner.state_ == State::kHandshaking ? TaskName::kHandshake : ReadTaskName(owner.side_),
          Callback::To<&Transport::RunTask<&Transport::RunRead>>(&owner)),
      flush_task(WriteTaskName(owner.side_),
                 Callback::To<&Transport::RunTask<&Transport::RunFlush>>(&owner)) {}

template <void (Transport::*kStep)()>
void Transport::RunTask() {
  (this->*kStep)();
  const Work& left = *work_;
  if (left.input.empty() && left.output.empty() && !left.read_task.linked() &&
      !left.flush_task.linked()) {
    work_.reset();
  }
}

Transport::Transport(IoContext& io, Fd fd, Side side, Handler& handler)
    : io_(io),
      handler_(&handler),
      fd_(std::move(fd)),
      state_(side == Side::kUpstream ? State::kConnecting : State::kOpen),
      side_(side) {
  cells().connections.Add(1);
  io_.stats.opened[static_cast<size_t>(side)].Add();
  OnOptionsChanged();
  if (!io_.loop.Watch(fd_.get(), *this)) Fail(errno);
}

Transport::~Transport() { cells().connections.Add(-1); }

void Transport::SetHandler(Handler& handler, Protocol protocol) {
  handler_ = &handler;
  cells().connections.Add(-1);
  protocol_ = protocol;
  cells().connections.Add(1);
}

void Transport::OnOptionsChanged() {
  const auto idle = std::chrono::ceil<std::chrono::seconds>(io_.options.tcp.keepalive);
  const auto seconds = static_cast<uint16_t>(idle.count());
  if (fd_.valid() && std::exchange(keepalive_seconds_, seconds) != seconds)
    SetKeepAlive(fd_.get(), idle);
}

void Transport::CountHit(Limit limit) const {
  io_.limit_hits.Add(limit);
  sockaddr_storage peer;
  socklen_t size = sizeof peer;
  auto* generic = reinterpret_cast<sockaddr*>(&peer);
  const bool known = getpeername(fd_.get(), generic, &size) == 0;
  LogThrottled(Severity::kWarning, "a limit was hit",
               {{"limit", kLimitNames[static_cast<size_t>(limit)]},
                {"side", kSideNames[static_cast<size_t>(side_)]},
                {"peer", known ? PeerAddress(Address(generic, size)).ToString() : "gone"}});
}

void Transport::OnEvents(uint32_t events) {
  if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) hung_up_ = true;
  // Two orderly half-closes are reported as a hang-up too.
  if (events & (fin_sent_ ? EPOLLERR : EPOLLHUP | EPOLLERR)) broken_ = true;
  if (hung_up_ || (events & EPOLLIN)) readable_ = true;
  if (readable_ || state_ == State::kConnecting) ScheduleRead();
  if (!writable_ && (broken_ || (events & EPOLLOUT))) {
    writable_ = true;
    ScheduleFlush();
  }
}

void Transport::RunRead() {
  switch (state_) {
    case State::kConnecting:
      return FinishConnect();
    case State::kHandshaking:
      return Handshake();
    case State::kOpen:
      return ReadBatch();
    case State::kFlushing:
    case State::kLingering:
      return Discard();
    case State::kClosed:
      input().Clear();
      output().Clear();
      return handler_->OnClosed();
  }
}

void Transport::FinishConnect() {
  if (broken_) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return Fail(error);
  }
  state_ = State::kOpen;
  handler_->OnOpen();
  if (readable_) ScheduleRead();
}

// Closing.

void Transport::Shutdown() {
  if (state_ < State::kOpen) return Close();
  EndOutput();
  if (open()) BeginFlushing();
}

void Transport::Abort() {
  if (state_ < State::kOpen) return Reset();
  if (!open()) return;
  aborted_ = true;
  BeginFlushing();
}

void Transport::BeginFlushing() {
  state_ = State::kFlushing;
  ScheduleFlush();
  if (readable_ || !input().empty()) ScheduleRead();
}

void Transport::BeginLinger() {
  if (aborted_) return Reset();
  if (socket_ended_ || broken_) return Close();
  state_ = State::kLingering;
  SendFin();
  WatchProgress();
}

void Transport::WatchProgress() {
  const Duration interval = state_ == State::kLingering
                                ? kLingerInterval
                                : io_.options.http.stall_timeout / kChecksPerStall;
  Activate().progress_timer.Set(io_.loop.now() + interval);
}

// The kernel reports a socket writable only when much of its buffer is free, which takes a slow
// reader longer than the stall timeout. So ask how much it still holds.
void Transport::CheckProgress() {
  Activity& activity = *activity_;
  int unacknowledged = 0;
  ioctl(fd_.get(), SIOCOUTQ, &unacknowledged);
  const bool moved = std::exchange(activity.unacknowledged, unacknowledged) != unacknowledged;
  activity.idle_checks = moved ? 0 : activity.idle_checks + 1;
  if (state_ != State::kLingering) {
    if (activity.idle_checks < kChecksPerStall) return WatchProgress();
    CountHit(Limit::kStallTimeout);
    error_ = ETIMEDOUT;
    return Reset();
  }
  if (!moved) ++activity.linger_checks;
  if ((unacknowledged == 0 && !heard_) || activity.linger_checks == kMaxLingerChecks)
    return Close();
  heard_ = false;
  WatchProgress();
}

void Transport::Close() { CloseSocket(/*abortive=*/backlog() > 0); }

void Transport::Reset() { CloseSocket(/*abortive=*/true); }

void Transport::CloseSocket(bool abortive) {
  if (state_ == State::kClosed) return;
  if (state_ == State::kHandshaking) EndHandshake(HandshakeResult::kAbandoned);
  const linger none = {.l_onoff = 1, .l_linger = 0};
  if (abortive) setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
  state_ = State::kClosed;
  activity_.reset();
  fd_.Close();
  work().flush_task.Cancel();
  work().read_task.Cancel();
  io_.loop.Schedule(work().read_task, TaskClass::kNormal);
}

void Transport::Fail(int error) {
  error_ = static_cast<int16_t>(error);
  Close();
}

}  // namespace outrider
