#include "proxy/net/transport_writer.h"

#include <sys/socket.h>

#include <bit>
#include <cerrno>

#include "proxy/net/socket.h"
#include "proxy/net/socket_writer.h"
#include "proxy/net/transfer.h"
#include "proxy/net/transport.h"

namespace outrider {
namespace {

// Plaintext encrypted ahead of one write: enough for the largest default read and its framing.
constexpr size_t kEncryptBatch = size_t{144} << 10;

// After such a write, the kernel may hold enough to be worth measuring.
constexpr size_t kLargeWrite = BufferLender::kLeast / 2;

}  // namespace

void TransportWriter::WriteUrgent(Transport& transport) {
  if (send(transport.fd_.get(), &*transport.transfer_->urgent(), 1, MSG_OOB | MSG_NOSIGNAL) < 0 &&
      errno == EAGAIN) {
    writable_ = false;
    return;
  }
  transport.transfer_->urgent().reset();
  if (transport.open()) transport.handler_->OnWritable();
}

void TransportWriter::Flush(Transport& transport) {
  if (transport.open()) transport.handler_->OnWritable();
  // Nothing may follow close_notify or FIN.
  if (fin_sent_ || (output_ended_ && transport.tls_)) transport.output().Clear();
  while (writable_ && transport.backlog() > 0 && !transport.closed()) {
    // The last bytes can share a segment with the FIN.
    Write(transport, /*more=*/output_ended_);
    if (transport.side_ == Side::kUpstream && transport.open()) transport.io_.loop.ExpectAnswer();
    if (transport.open() && transport.backlog() == 0) transport.handler_->OnWritable();
  }
  if (transport.transfer_ && transport.transfer_->urgent() && writable_) WriteUrgent(transport);
  // Whatever the handler has added since this task began has been dealt with.
  transport.work().flush_task.Cancel();
  if (transport.closed()) return;
  if (corked_) {
    SetCork(transport.fd_.get(), false);
  } else if (tail_held_ && (!output_ended_ || transport.aborting() || transport.backlog() > 0)) {
    PushPending(transport.fd_.get());
  }
  corked_ = tail_held_ = false;
}

void TransportWriter::Write(Transport& transport, bool more) {
  Chain& wire = transport.tls_ ? transport.tls_->sending() : transport.output();
  while (writable_ && !transport.closed()) {
    if (transport.tls_ && !transport.output().empty() && wire.size() < kEncryptBatch &&
        !transport.tls_->Encrypt(transport.output(), kEncryptBatch)) {
      return transport.Fail(EPROTO);
    }
    if (wire.empty()) return;
    const size_t before = wire.size();
    if (before >= kLargeWrite) transport.transfer();
    if (transport.transfer_) transport.transfer_->BeforeWrite();
    const bool roomy = transport.allowance() >= Transport::kRoomyAllowance;
    if (roomy && !corked_ && NeedsCork(wire, more)) {
      SetCork(transport.fd_.get(), true);
      corked_ = true;
    }
    const WriteResult result =
        roomy ? WriteSome(transport.fd_.get(), wire, more)
              : WritePiece(transport.fd_.get(), wire, std::bit_floor(transport.allowance()));
    writable_ = !result.full;
    if (result.moved) {
      tail_held_ = more && roomy;
      if (transport.transfer_) transport.transfer_->CountWritten(before - wire.size());
    }
    if (result.error != 0) {
      if (transport.error_ == 0) transport.error_ = static_cast<int16_t>(result.error);
      // The reading side ends the connection, once it has taken what the peer sent first.
      transport.broken_ = transport.hung_up_ = true;
      transport.reader_.OnReadable();
      wire.Clear();
      transport.output().Clear();
      return transport.ScheduleRead();
    }
  }
}

void TransportWriter::EndOutput(Transport& transport) {
  if (!transport.open() || output_ended_) return;
  output_ended_ = true;
  if (transport.tls_ && !transport.broken_) {
    if (!transport.tls_->Encrypt(transport.output(), Transport::kUnlimited))
      return transport.Fail(EPROTO);
    transport.tls_->SendCloseNotify();
  }
  transport.ScheduleFlush();
}

void TransportWriter::ResetUnlessEnded(int fd) {
  if (resets_on_close_) return;
  resets_on_close_ = true;
  SetResetOnClose(fd, true);
}

void TransportWriter::SendFin(int fd) {
  if (fin_sent_) return;
  if (resets_on_close_) SetResetOnClose(fd, false);
  shutdown(fd, SHUT_WR);
  fin_sent_ = true;
}

}  // namespace outrider
