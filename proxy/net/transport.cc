#include "proxy/net/transport.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <utility>

#include "proxy/net/socket.h"

namespace outrider {
namespace {

constexpr size_t kMaxGathered = 64;

// A socket that reads this much at a time yields to those that read less.
constexpr size_t kBulkReadSize = size_t{64} << 10;

// Below this, splicing costs more than copying.
constexpr size_t kMinPipedSize = size_t{32} << 10;

constexpr size_t kMaxGatheredInput = size_t{128} << 10;

// Plaintext encrypted ahead of one write: enough for the largest default read and its framing.
constexpr size_t kEncryptBatch = size_t{144} << 10;

// Progress is sampled this many times per http.stall_timeout.
constexpr int kChecksPerStall = 4;

// A lingering close ends after one such interval of silence with everything acknowledged, or after
// that many in which the peer only kept sending.
constexpr Duration kLingerInterval = std::chrono::seconds(1);
constexpr int kMaxLingerChecks = 30;

TaskName ReadTaskName(Side side) {
  return side == Side::kDownstream ? TaskName::kDownstreamRead : TaskName::kUpstreamRead;
}

TaskName WriteTaskName(Side side) {
  return side == Side::kDownstream ? TaskName::kDownstreamWrite : TaskName::kUpstreamWrite;
}

}  // namespace

Transport::Transport(IoContext& io, Fd fd, Side side, Handler& handler)
    : io_(io),
      handler_(&handler),
      read_task_(ReadTaskName(side), Callback::To<&Transport::RunRead>(this)),
      flush_task_(WriteTaskName(side), Callback::To<&Transport::RunFlush>(this)),
      progress_timer_(io.loop.timers(), Callback::To<&Transport::CheckProgress>(this)),
      fd_(std::move(fd)),
      state_(side == Side::kUpstream ? State::kConnecting : State::kOpen),
      side_(side) {
  cells().connections.Add(1);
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

void Transport::StartTls(std::unique_ptr<tls::Session> session) {
  if (session == nullptr) return Fail(ENOMEM);
  tls_ = std::move(session);
  tls_->received() = std::move(input_);
  input_ended_ = false;
  state_ = State::kHandshaking;
  read_task_.Rename(TaskName::kHandshake);
  ScheduleRead();
}

void Transport::OnOptionsChanged() {
  if (fd_.valid()) SetKeepAlive(fd_.get(), io_.options.tcp.keepalive);
}

void Transport::OnEvents(uint32_t events) {
  if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) hung_up_ = true;
  if (events & (EPOLLHUP | EPOLLERR)) broken_ = true;
  if (hung_up_ || (events & EPOLLIN)) readable_ = true;
  if (readable_ || state_ == State::kConnecting) ScheduleRead();
  if (!writable_ && (broken_ || (events & EPOLLOUT))) {
    writable_ = true;
    io_.loop.ScheduleFlush(flush_task_);
  }
}

// Input.

void Transport::ResumeInput() {
  if (!open()) return;
  resumed_ = true;
  ScheduleRead();
}

void Transport::ScheduleRead() {
  TaskClass task_class = read_size() >= kBulkReadSize ? TaskClass::kBulk : TaskClass::kNormal;
  if (state_ == State::kHandshaking) task_class = TaskClass::kHeavy;
  io_.loop.Schedule(read_task_, task_class);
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
      input_.Clear();
      output_.Clear();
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

void Transport::ReadBatch() {
  if (resumed_) {
    resumed_ = false;
    handler_->OnInput();
  }
  for (uint32_t left = io_.options.buffer.reads_per_turn; open() && readable_ && !input_ended_;
       --left) {
    const size_t wanted = handler_->InputWanted();
    if (wanted == 0) break;
    if (left == 0) return io_.loop.Schedule(read_task_, TaskClass::kBulk);
    const bool may_pipe = !tls_ && input_.empty() && read_size() >= kMinPipedSize;
    const uint64_t pipeable = may_pipe ? handler_->PipeableInput() : 0;
    Chain& into = tls_ ? tls_->received() : input_;
    const size_t before = into.size();
    if (!Receive(into, wanted, pipeable)) break;
    const size_t received = into.size() - before;
    if (tls_) {
      Decrypt();
    } else {
      input_ended_ = socket_ended_;
    }
    if (open()) handler_->OnInput();
    if (open()) Gather(received);
  }
  // An application may have answered before it went; a client that is gone needs no answer.
  if (open() && broken_ && side_ == Side::kDownstream) return Fail(ECONNRESET);
  if (!input_.empty()) input_.Compact();
}

void Transport::Gather(size_t received) {
  const size_t batch = std::min<size_t>(io_.options.buffer.max_size, kMaxGatheredInput) / 2;
  // Part of what was promised may already lie in a TLS record that is not yet whole.
  if (handler_->PromisedInput() < 2 * batch) return gathering_.reset();
  if (!gathering_) gathering_ = std::make_unique<InputGathering>(io_.loop, fd_.get());
  gathering_->OnRead(received, batch);
}

void Transport::Decrypt() {
  const tls::Session::Progress progress = tls_->Decrypt(input_);
  if (!tls_->sending().empty()) io_.loop.ScheduleFlush(flush_task_);
  if (progress == tls::Session::Progress::kFailed) {
    Write();  // The alert.
    return Fail(EPROTO);
  }
  if (progress == tls::Session::Progress::kDone || (socket_ended_ && side_ == Side::kDownstream)) {
    input_ended_ = true;
  } else if (socket_ended_) {
    // Without close_notify, a response that ends with its connection may have been cut
    // (RFC 9112 §9.8).
    Fail(ECONNRESET);
  }
}

void Transport::Discard() {
  input_.Clear();
  for (uint32_t left = io_.options.buffer.reads_per_turn; readable_ && !socket_ended_; --left) {
    if (left == 0) return io_.loop.Schedule(read_task_, TaskClass::kBulk);
    if (!Receive(input_, kUnlimited)) return;
    input_.Clear();
    heard_ = true;
  }
  if (socket_ended_ && state_ == State::kLingering) Close();
}

// One read. Returns whether it brought bytes or the end of them.
bool Transport::Receive(Chain& into, size_t limit, uint64_t pipeable) {
  const size_t size = read_size();
  Block* pipe = pipeable >= kMinPipedSize ? BlockPool::Local().TakePipe() : nullptr;
  const size_t asked = std::min({size, limit, pipe != nullptr ? pipeable : size});
  ssize_t result = 0;
  int error = 0;
  const auto note = [&](ssize_t returned) {
    result = returned;
    if (result < 0) error = errno;
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  };
  const auto copy = [&](std::span<char> room) {
    return note(recv(fd_.get(), room.data(), asked, 0));
  };
  const auto move = [&](int to) {
    return note(splice(fd_.get(), nullptr, to, nullptr, asked, SPLICE_F_NONBLOCK));
  };
  const size_t received = pipe != nullptr ? into.FillPipe(pipe, move) : into.Fill(asked, copy);
  if (result < 0) {
    readable_ = false;
    if (error != EAGAIN) Fail(error);
    return false;
  }
  if (result == 0) {
    readable_ = false;
    socket_ended_ = true;
    // A failed write has taken the error that this read would have reported.
    if (error_ == ECONNRESET) Fail(error_);
    return state_ != State::kClosed;
  }
  // A short splice may only mean that the pipe is full.
  readable_ = received == asked || hung_up_ || pipe != nullptr;
  cells().read_sizes.Observe(size);
  // A read that the limit cut short says nothing about the traffic.
  if (received < asked || asked == size) {
    const ReadSize::Change change = read_size_.Record(received, bounds());
    if (change == ReadSize::Change::kGrew) io_.stats.read_size_grew.Add();
    if (change == ReadSize::Change::kShrank) io_.stats.read_size_shrank.Add();
  }
  return true;
}

// Output.

void Transport::Flush(size_t batch_size) {
  if (!open()) return;
  // A write is seldom a whole number of segments. Its tail can wait until this turn's next write.
  if (output_.size() >= batch_size) Write(/*more=*/true);
  io_.loop.ScheduleFlush(flush_task_);
}

void Transport::RunFlush() {
  if (open()) handler_->OnWritable();
  // Nothing may follow close_notify or FIN.
  if (state_ == State::kLingering || (state_ == State::kFlushing && tls_)) output_.Clear();
  while (writable_ && backlog() > 0 && state_ != State::kClosed) {
    Write();
    if (open() && backlog() == 0) handler_->OnWritable();
  }
  // Whatever the handler has added since this task began has been dealt with.
  flush_task_.Cancel();
  if (state_ == State::kClosed) return;
  if (corked_) PushPending(fd_.get());
  corked_ = false;
  if (backlog() > 0) {
    output_.Compact();
    if (!progress_timer_.armed() && (side_ == Side::kDownstream || !open())) WatchProgress();
  } else if (state_ == State::kFlushing) {
    BeginLinger();
  } else if (state_ != State::kLingering) {
    progress_timer_.Cancel();
  }
}

void Transport::Write(bool more) {
  Chain& wire = tls_ ? tls_->sending() : output_;
  while (writable_ && state_ != State::kClosed) {
    if (tls_ && !output_.empty() && wire.size() < kEncryptBatch &&
        !tls_->Encrypt(output_, kEncryptBatch)) {
      return Fail(EPROTO);
    }
    if (wire.empty()) return;
    if (!Send(wire, more)) {
      // The reading side ends the connection, once it has taken what the peer sent first.
      broken_ = hung_up_ = readable_ = true;
      wire.Clear();
      output_.Clear();
      return ScheduleRead();
    }
  }
}

// One write. Returns false if the socket has failed.
bool Transport::Send(Chain& from, bool more) {
  size_t offered = 0;
  const ssize_t sent =
      from.begin().piped() ? SendPiped(from, more, offered) : SendGathered(from, more, offered);
  if (sent < 0) {
    if (errno == EAGAIN) {
      writable_ = false;
      return true;
    }
    if (error_ == 0) error_ = static_cast<int16_t>(errno);
    return false;
  }
  writable_ = static_cast<size_t>(sent) == offered;
  corked_ = more;
  unacknowledged_ = -1;  // Progress, whatever the next check finds.
  return true;
}

ssize_t Transport::SendGathered(Chain& from, bool more, size_t& offered) {
  std::array<iovec, kMaxGathered> parts;
  size_t count = 0;
  for (auto at = from.begin(); at != Chain::end() && !at.piped() && count < parts.size(); ++at) {
    const std::string_view bytes = *at;
    parts[count++] = {const_cast<char*>(bytes.data()), bytes.size()};
    offered += bytes.size();
  }
  const msghdr message = {.msg_iov = parts.data(), .msg_iovlen = count};
  const int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
  const ssize_t sent = count == 1 ? send(fd_.get(), parts[0].iov_base, offered, flags)
                                  : sendmsg(fd_.get(), &message, flags);
  if (sent > 0) from.Drop(sent);
  return sent;
}

ssize_t Transport::SendPiped(Chain& from, bool more, size_t& offered) {
  ssize_t sent = 0;
  from.DrainPipe([&](int pipe, size_t size) {
    sent = splice(pipe, nullptr, fd_.get(), nullptr, size,
                  SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0));
    // Only EAGAIN shows that the socket is full: a splice may stop short for reasons of its own.
    offered = std::max<ssize_t>(sent, 0);
    return offered;
  });
  return sent;
}

// Closing.

void Transport::Shutdown() {
  if (state_ < State::kOpen) return Close();
  if (!open()) return;
  state_ = State::kFlushing;
  if (tls_ && !broken_) {
    if (!tls_->Encrypt(output_, kUnlimited)) return Fail(EPROTO);
    tls_->SendCloseNotify();
  }
  io_.loop.ScheduleFlush(flush_task_);
  if (readable_ || !input_.empty()) ScheduleRead();
}

void Transport::BeginLinger() {
  if (socket_ended_ || broken_) return Close();
  state_ = State::kLingering;
  shutdown(fd_.get(), SHUT_WR);
  WatchProgress();
}

void Transport::WatchProgress() {
  const Duration interval = state_ == State::kLingering
                                ? kLingerInterval
                                : io_.options.http.stall_timeout / kChecksPerStall;
  progress_timer_.Set(io_.loop.now() + interval);
}

// The kernel reports a socket writable only when much of its buffer is free, which takes a slow
// reader longer than the stall timeout. So ask how much it still holds.
void Transport::CheckProgress() {
  int unacknowledged = 0;
  ioctl(fd_.get(), SIOCOUTQ, &unacknowledged);
  const bool moved = std::exchange(unacknowledged_, unacknowledged) != unacknowledged;
  idle_checks_ = moved ? 0 : idle_checks_ + 1;
  if (state_ != State::kLingering) {
    if (idle_checks_ < kChecksPerStall) return WatchProgress();
    io_.limit_hits.Add(Limit::kStallTimeout);
    error_ = ETIMEDOUT;
    return Reset();
  }
  if (!moved) ++linger_checks_;
  if ((unacknowledged == 0 && !heard_) || linger_checks_ == kMaxLingerChecks) return Close();
  heard_ = false;
  WatchProgress();
}

void Transport::Close() { CloseSocket(/*abortive=*/backlog() > 0); }

void Transport::Reset() { CloseSocket(/*abortive=*/true); }

void Transport::CloseSocket(bool abortive) {
  if (state_ == State::kClosed) return;
  const linger none = {.l_onoff = 1, .l_linger = 0};
  if (abortive) setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
  state_ = State::kClosed;
  gathering_.reset();
  fd_.Close();
  flush_task_.Cancel();
  progress_timer_.Cancel();
  read_task_.Cancel();
  io_.loop.Schedule(read_task_, TaskClass::kNormal);
}

void Transport::Fail(int error) {
  error_ = static_cast<int16_t>(error);
  Close();
}

}  // namespace outrider
