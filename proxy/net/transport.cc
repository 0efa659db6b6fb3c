#include "proxy/net/transport.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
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

// A lingering close ends after one such interval of silence with everything acknowledged, or when
// the peer has taken nothing for that long.
constexpr Duration kLingerInterval = std::chrono::seconds(1);
constexpr Duration kLingerTimeout = std::chrono::seconds(30);

// The peer of an aborted transport is waiting to hear of it.
constexpr Duration kAbortInterval = std::chrono::milliseconds(20);

// We answer a client's PINGs ourselves, so it cannot find out that its server has vanished.
constexpr std::chrono::seconds kHttp2UpstreamKeepAlive(10);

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
  OnOptionsChanged();
}

void Transport::OnOptionsChanged() {
  auto idle = std::chrono::ceil<std::chrono::seconds>(io_.options.tcp.keepalive);
  if (side_ == Side::kUpstream && protocol_ == Protocol::kHttp2) {
    idle = std::min(idle, kHttp2UpstreamKeepAlive);
  }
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
  if (events & EPOLLPRI) urgent_ = true;
  if (hung_up_ || (events & (EPOLLIN | EPOLLPRI))) readable_ = true;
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

bool Transport::IsDelivered() const {
  if (state_ == State::kClosed || broken_) return true;
  return backlog() == 0 && UnacknowledgedBytes(fd_.get()) == 0;
}

bool Transport::IsUnreachable() const { return outrider::IsUnreachable(fd_.get()); }

// Closing.

void Transport::ResetUnlessEnded() {
  if (!open() || resets_on_close_) return;
  resets_on_close_ = true;
  SetResetOnClose(fd_.get(), true);
}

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
  if (broken_) return Close();
  // A reset would discard what the kernel still holds. A close would not, but those bytes would no
  // longer be counted, nor hold up a drain.
  const bool may_hold_much = activity_ || resets_on_close_;
  const bool over = aborted_ ? IsDelivered() : socket_ended_ && (!may_hold_much || IsDelivered());
  if (output_ended_ && (!over || resets_on_close_)) SendFin();
  if (over) return Close();
  state_ = State::kLingering;
  WatchProgress();
}

// Whether the peer may leave its output untaken for as long as it likes. The ends of a tunnel set
// their own pace, and an application is trusted to read a request in the end.
bool Transport::MayStall() const {
  if (aborted_) return false;
  return protocol_ == Protocol::kTcp ||
         (open() && (side_ == Side::kUpstream || protocol_ == Protocol::kWebSocket));
}

void Transport::WatchProgress() {
  Activate().progressed = io_.loop.now();
  SetProgressTimer();
}

void Transport::SetProgressTimer() {
  Duration interval = io_.options.http.stall_timeout / kChecksPerStall;
  if (state_ == State::kLingering) interval = aborted_ ? kAbortInterval : kLingerInterval;
  activity_->progress_timer.Set(io_.loop.now() + interval);
}

// The kernel reports a socket writable only when much of its buffer is free, which takes a slow
// reader longer than the stall timeout. So ask how much it still holds.
void Transport::CheckProgress() {
  Activity& activity = *activity_;
  const int unacknowledged = UnacknowledgedBytes(fd_.get());
  const bool moved = std::exchange(activity.unacknowledged, unacknowledged) != unacknowledged;
  if (moved || (unacknowledged > 0 && MayStall())) activity.progressed = io_.loop.now();
  const Duration stalled = io_.loop.now() - activity.progressed;
  if (state_ != State::kLingering) {
    if (stalled < io_.options.http.stall_timeout || MayStall()) return SetProgressTimer();
    CountHit(Limit::kStallTimeout);
    error_ = ETIMEDOUT;
    return Reset();
  }
  if ((unacknowledged == 0 && (!heard_ || aborted_)) || stalled >= kLingerTimeout) return Close();
  heard_ = false;
  SetProgressTimer();
}

void Transport::Close() { CloseSocket(/*abortive=*/aborted_ || backlog() > 0); }

void Transport::Reset() { CloseSocket(/*abortive=*/true); }

void Transport::CloseSocket(bool abortive) {
  if (state_ == State::kClosed) return;
  if (state_ == State::kHandshaking) EndHandshake(HandshakeResult::kAbandoned);
  if (abortive) SetResetOnClose(fd_.get(), true);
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
