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

constexpr size_t kMaxGatheredInput = size_t{128} << 10;

}  // namespace

void Transport::ResumeInput() {
  if (!open()) return;
  resumed_ = true;
  ScheduleRead();
}

void Transport::YieldInput() {
  if (!open()) return;
  resumed_ = true;
  read_task_.Cancel();
  io_.loop.Schedule(read_task_, TaskClass::kBulk);
}

void Transport::ScheduleRead() {
  if (state_ == State::kHandshaking) return ScheduleHandshake();
  const bool bulk = read_size() >= kBulkReadSize && !handler_->AwaitsHead();
  io_.loop.Schedule(read_task_, bulk ? TaskClass::kBulk : TaskClass::kNormal);
}

void Transport::ReadBatch() {
  if (resumed_) {
    resumed_ = false;
    handler_->OnInput();
  }
  // A large read that was let in as normal work is the only one.
  const bool trial = read_size() >= kBulkReadSize && handler_->AwaitsHead();
  for (uint32_t left = trial ? 1 : io_.options.buffer.reads_per_turn;
       open() && readable_ && !input_ended_; --left) {
    const size_t wanted = handler_->InputWanted();
    if (wanted == 0) {
      if (open()) Activate();  // The kernel holds what we do not read.
      break;
    }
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
    io_.memory.Review();
  }
  // An application may have answered before it went, so its input is read to the end. A client that
  // is gone needs no answer.
  if (open() && broken_ &&
      (side_ == Side::kDownstream || (input_ended_ && protocol_ == Protocol::kTcp)))
    return Fail(ECONNRESET);
  if (!input_.empty()) input_.Compact();
}

void Transport::Gather(size_t received) {
  const size_t batch = std::min<size_t>(io_.options.buffer.max_size, kMaxGatheredInput) / 2;
  // Part of what was promised may already lie in a TLS record that is not yet whole.
  if (handler_->PromisedInput() < 2 * batch) {
    if (activity_) activity_->gathering.reset();
    return;
  }
  std::optional<InputGathering>& gathering = Activate().gathering;
  if (!gathering) gathering.emplace(io_.loop, fd_.get());
  gathering->OnRead(received, batch);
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

}  // namespace outrider
