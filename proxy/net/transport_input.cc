// A Transport's reading.
#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "proxy/net/transport.h"
#include "proxy/net/transport_activity.h"

namespace outrider {
namespace {

// A socket that reads this much at a time yields to those that read less.
constexpr size_t kBulkReadSize = size_t{64} << 10;

// Below this, splicing costs more than copying.
constexpr size_t kMinPipedSize = size_t{32} << 10;

// A splice takes up to this much, and that many times what the sink wants.
constexpr size_t kMaxPipedSize = size_t{512} << 10;
constexpr size_t kMaxPipedMultiple = 8;

constexpr size_t kMaxGatheredInput = size_t{128} << 10;

// A read of this size, or of that one in the middle of a message, marks the socket as busy.
constexpr size_t kLargeRead = BufferLender::kLeast / 2;
constexpr size_t kFullSegment = size_t{1} << 10;

}  // namespace

void Transport::ResumeInput() {
  if (!open()) return;
  resumed_ = true;
  ScheduleRead();
}

void Transport::YieldInput() {
  if (!open()) return;
  resumed_ = true;
  work().read_task.Cancel();
  io_.loop.Schedule(work().read_task, TaskClass::kBulk);
}

void Transport::ScheduleRead() {
  if (state_ == State::kHandshaking) return ScheduleHandshake();
  // Nobody waits for input that is only discarded, but its end frees a descriptor.
  const bool discards = state_ == State::kFlushing || state_ == State::kLingering;
  const bool bulk = discards ? !hung_up_ : read_size() >= kBulkReadSize && !handler_->AwaitsHead();
  io_.loop.Schedule(work().read_task, bulk ? TaskClass::kBulk : TaskClass::kNormal);
}

void Transport::ReadBatch() {
  if (resumed_) {
    resumed_ = false;
    handler_->OnInput();
  }
  // A large read that was let in as normal work is the only one.
  const bool trial = read_size() >= kBulkReadSize && handler_->AwaitsHead();
  for (uint32_t left = trial ? 1 : io_.options.buffer.reads_per_turn;
       open() && readable_ && !input_ended_;) {
    const size_t wanted = handler_->InputWanted();
    if (wanted == 0) {
      if (open()) Activate().held_up = true;  // The kernel holds what we do not read.
      break;
    }
    if (left == 0) return io_.loop.Schedule(work().read_task, TaskClass::kBulk);
    if (urgent_ && TakeUrgent()) continue;
    const size_t size = read_size();
    const bool may_pipe = !tls_ && !urgent_ && input().empty() && size >= kMinPipedSize;
    const uint64_t pipeable = may_pipe
                                  ? std::min(handler_->PipeableInput(),
                                             std::min(wanted, kMaxPipedSize) * kMaxPipedMultiple)
                                  : 0;
    Block* pipe = pipeable >= kMinPipedSize ? BlockPool::Local().TakePipe() : nullptr;
    Chain& into = tls_ ? tls_->received() : input();
    const size_t before = into.size();
    // A splice needs no buffer, so one call may do for all the reads that are left. What follows a
    // spliced payload is likely to be a header and then another, so little of that is copied.
    const bool got = pipe != nullptr
                         ? Splice(pipe, std::min({size * left, kMaxPipedSize, pipeable}))
                         : Receive(into, spliced_ ? std::min(wanted, bounds().min) : wanted);
    if (!got) continue;
    spliced_ = pipe != nullptr;
    const size_t received = into.size() - before;
    left -= std::max<size_t>((received + size - 1) / size, 1);
    if (tls_) {
      Decrypt();
    } else {
      input_ended_ = socket_ended_;
    }
    if (open()) handler_->OnInput();
    if (open()) Gather(received);
    if (open() && (activity_ || received >= kLargeRead ||
                   (received >= kFullSegment && !handler_->AwaitsHead()))) {
      Activity& activity = Activate();
      activity.Count(activity.read, received);
    }
    io_.memory.Review();
  }
  if (open() && broken_ && IsBeyondUse()) return Fail(ECONNRESET);
  if (!input().empty()) input().Compact();
  if (tls_ && !tls_->received().empty()) tls_->received().Compact();
}

// Passes on the urgent byte if the input has reached it. The next read would skip it.
bool Transport::TakeUrgent() {
  char byte = 0;
  if (tls_ || sockatmark(fd_.get()) != 1 || recv(fd_.get(), &byte, 1, MSG_OOB) != 1) return false;
  handler_->OnUrgent(byte);
  return true;
}

// Whether a socket that can send nothing more has nothing left worth reading either. An application
// may have answered before it went, and a tunnel's client may have sent its last bytes. Any other
// client that is gone needs no answer.
bool Transport::IsBeyondUse() const {
  if (side_ == Side::kUpstream) return input_ended_ && protocol_ != Protocol::kWebSocket;
  return protocol_ != Protocol::kTcp || input_ended_ || error_ != 0;
}

void Transport::Gather(size_t received) {
  // A little less than a read, so that one read takes it all and shows that there is no more.
  const size_t batch = std::min<size_t>(io_.options.buffer.max_size, kMaxGatheredInput) / 8 * 7;
  // Part of what was promised may already lie in a TLS record that is not yet whole.
  if (handler_->PromisedInput() < 2 * batch || allowance() < 4 * batch) {
    if (activity_) activity_->gathering.reset();
    return;
  }
  std::optional<InputGathering>& gathering = Activate().gathering;
  if (!gathering) gathering.emplace(io_.loop, fd_.get());
  gathering->OnRead(received, batch);
}

void Transport::Decrypt() {
  const tls::Session::Progress progress = tls_->Decrypt(input());
  if (!tls_->sending().empty()) ScheduleFlush();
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
  if (broken_ && state_ == State::kLingering) return Close();
  input().Clear();
  for (uint32_t left = io_.options.buffer.reads_per_turn; readable_ && !socket_ended_; --left) {
    if (left == 0) return io_.loop.Schedule(work().read_task, TaskClass::kBulk);
    if (!Receive(input(), kUnlimited)) return;
    input().Clear();
    heard_ = true;
  }
  if (socket_ended_ && state_ == State::kLingering && IsDelivered()) Close();
}

// These make one read, and return whether it brought bytes or the end of them.

bool Transport::Receive(Chain& into, size_t limit) {
  const size_t asked = std::min(read_size(), limit);
  ssize_t result = 0;
  int error = 0;
  into.Fill(asked, [&](std::span<char> room) {
    result = recv(fd_.get(), room.data(), asked, 0);
    if (result < 0) error = errno;
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  });
  return NoteRead(result, error, asked);
}

bool Transport::Splice(Block* pipe, size_t limit) {
  ssize_t result = 0;
  int error = 0;
  input().FillPipe(pipe, [&](int to) {
    result = splice(fd_.get(), nullptr, to, nullptr, limit, SPLICE_F_NONBLOCK);
    if (result < 0) error = errno;
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  });
  // A splice also stops at urgent data, and cannot tell that from the end. The next read will.
  if (result == 0) {
    urgent_ = true;
    return false;
  }
  const bool got = NoteRead(result, error, limit);
  if (result > 0) readable_ = true;  // A short splice may only mean that the pipe is full.
  return got;
}

bool Transport::NoteRead(ssize_t result, int error, size_t asked) {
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
  if (side_ == Side::kUpstream) io_.loop.NoteAnswer();
  const auto received = static_cast<size_t>(result);
  const size_t size = read_size();
  readable_ = received == asked || hung_up_ || urgent_;
  awaits_input_ = false;
  cells().read_sizes.Observe(size);
  // A read that the limit cut short says nothing about the traffic.
  if (received < asked || asked >= size) {
    const ReadSize::Change change = read_size_.Record(std::min(received, size), bounds());
    if (change == ReadSize::Change::kGrew) io_.stats.read_size_grew.Add();
    if (change == ReadSize::Change::kShrank) io_.stats.read_size_shrank.Add();
  }
  return true;
}

}  // namespace outrider
