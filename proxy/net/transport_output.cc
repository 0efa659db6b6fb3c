// A Transport's writing.
#include <sys/socket.h>

#include <bit>
#include <cerrno>

#include "proxy/net/socket.h"
#include "proxy/net/socket_writer.h"
#include "proxy/net/transport.h"
#include "proxy/net/transport_activity.h"

namespace outrider {
namespace {

// Plaintext encrypted ahead of one write: enough for the largest default read and its framing.
constexpr size_t kEncryptBatch = size_t{144} << 10;

// After such a write, the kernel may hold enough to be worth measuring.
constexpr size_t kLargeWrite = BufferLender::kLeast / 2;

}  // namespace

void Transport::Flush(size_t batch_size) {
  if (!open()) return;
  // A write is seldom a whole number of segments. Its tail can wait until this turn's next write,
  // unless it is spliced: then there is seldom another.
  if (output().size() >= batch_size) Write(/*more=*/!output().ends_piped());
  ScheduleFlush();
}

void Transport::SendUrgent(char byte) {
  if (!open() || tls_) return;
  Activate().urgent = byte;
  ScheduleFlush();
}

void Transport::WriteUrgent() {
  if (send(fd_.get(), &*activity_->urgent, 1, MSG_OOB | MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
    writable_ = false;
    return;
  }
  activity_->urgent.reset();
  if (open()) handler_->OnWritable();
}

void Transport::RunFlush() {
  if (open()) handler_->OnWritable();
  // Nothing may follow close_notify or FIN.
  if (fin_sent_ || (output_ended_ && tls_)) output().Clear();
  while (writable_ && backlog() > 0 && state_ != State::kClosed) {
    // The last bytes can share a segment with the FIN.
    Write(/*more=*/output_ended_);
    if (side_ == Side::kUpstream && open()) io_.loop.ExpectAnswer();
    if (open() && backlog() == 0) handler_->OnWritable();
  }
  if (activity_ && activity_->urgent && writable_) WriteUrgent();
  // Whatever the handler has added since this task began has been dealt with.
  work().flush_task.Cancel();
  if (state_ == State::kClosed) return;
  if (corked_) {
    SetCork(fd_.get(), false);
  } else if (tail_held_ && (!output_ended_ || aborted_ || backlog() > 0)) {
    PushPending(fd_.get());
  }
  corked_ = tail_held_ = false;
  if (backlog() > 0) {
    output().Compact();
    if (!Activate().progress_timer.armed() && !MayStall()) WatchProgress();
  } else if (state_ == State::kFlushing) {
    BeginLinger();
  } else if (state_ != State::kLingering) {
    if (activity_) activity_->progress_timer.Cancel();
    if (output_ended_) SendFin();
  }
}

void Transport::SendFin() {
  if (fin_sent_) return;
  if (resets_on_close_) SetResetOnClose(fd_.get(), false);
  shutdown(fd_.get(), SHUT_WR);
  fin_sent_ = true;
}

void Transport::Write(bool more) {
  Chain& wire = tls_ ? tls_->sending() : output();
  while (writable_ && state_ != State::kClosed) {
    if (tls_ && !output().empty() && wire.size() < kEncryptBatch &&
        !tls_->Encrypt(output(), kEncryptBatch)) {
      return Fail(EPROTO);
    }
    if (wire.empty()) return;
    const size_t before = wire.size();
    if (before >= kLargeWrite) Activate();
    if (activity_) activity_->Count(activity_->written, 0);
    const bool roomy = allowance() >= kRoomyAllowance;
    if (roomy && !corked_ && NeedsCork(wire, more)) {
      SetCork(fd_.get(), true);
      corked_ = true;
    }
    const WriteResult result = roomy ? WriteSome(fd_.get(), wire, more)
                                     : WritePiece(fd_.get(), wire, std::bit_floor(allowance()));
    writable_ = !result.full;
    if (result.moved) {
      tail_held_ = more && roomy;
      if (activity_) {
        activity_->unacknowledged = -1;  // Progress, whatever the next check finds.
        activity_->Count(activity_->written, before - wire.size());
      }
    }
    if (result.error != 0) {
      if (error_ == 0) error_ = static_cast<int16_t>(result.error);
      // The reading side ends the connection, once it has taken what the peer sent first.
      broken_ = hung_up_ = readable_ = true;
      wire.Clear();
      output().Clear();
      return ScheduleRead();
    }
  }
}

void Transport::EndOutput() {
  if (!open() || output_ended_) return;
  output_ended_ = true;
  if (tls_ && !broken_) {
    if (!tls_->Encrypt(output(), kUnlimited)) return Fail(EPROTO);
    tls_->SendCloseNotify();
  }
  ScheduleFlush();
}

}  // namespace outrider
