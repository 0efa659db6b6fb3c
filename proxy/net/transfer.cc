#include "proxy/net/transfer.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>

#include "proxy/net/socket.h"
#include "proxy/net/transport.h"

namespace outrider {
namespace {

// A little less than the time between two measurements, so that each ends a period.
constexpr Duration kPeriod = std::chrono::milliseconds(240);

// A buffer may grow to this many times what has lately passed through it.
constexpr uint64_t kGrowth = 8;

// Progress is sampled this many times per http.stall_timeout.
constexpr int kChecksPerStall = 4;

}  // namespace

Transfer::Transfer(Transport& transport)
    : transport_(transport),
      progress_timer_(transport.io_.loop.timers(), Callback::To<&Transfer::CheckProgress>(this)),
      period_end_(transport.io_.loop.now() + kPeriod),
      allowance_(transport.io_.memory.lender().opening()) {
  transport.io_.memory.Add(*this);
}

Transfer::~Transfer() {
  transport_.io_.memory.ForgetSocketBytes(socket_bytes_);
  transport_.io_.memory.lender().Update(loan_, 0);
}

void Transfer::Fit() {
  BufferLender& lender = transport_.io_.memory.lender();
  const int fd = transport_.fd_.get();
  allowance_ = lender.Affordable(loan_, std::max(read_.recent(), written_.recent()));
  size_t invited = 0;
  if (read_.recent() > 0 || held_up_) {
    invited += transport_.buffers_.LimitReceiving(fd, {.allowance = allowance_,
                                                       .wanted = kGrowth * read_.recent(),
                                                       .held_up = held_up_,
                                                       .steady = steady_ && !held_up_});
  }
  if (const uint64_t sending = written_.recent() + transport_.backlog(); sending > 0) {
    transport_.buffers_.LimitSending(fd, allowance_);
    invited += std::min<uint64_t>({allowance_, kGrowth * sending, Transport::kMaxQueuedOutput * 4});
  }
  lender.Update(loan_, std::max(invited, transport_.held()));
}

int64_t Transfer::Measure() {
  std::array<uint32_t, SK_MEMINFO_VARS> info = {};
  socklen_t size = sizeof info;
  getsockopt(transport_.fd_.get(), SOL_SOCKET, SO_MEMINFO, info.data(), &size);
  // TCP counts what it queues to send; a Unix socket, what its peer has not read.
  const int64_t bytes = int64_t{info[SK_MEMINFO_RMEM_ALLOC]} +
                        std::max(info[SK_MEMINFO_WMEM_QUEUED], info[SK_MEMINFO_WMEM_ALLOC]);
  if (bytes == 0 && !progress_timer_.armed() && !gathering_ && !urgent_ && read_.recent() == 0 &&
      written_.recent() == 0) {
    transport_.transfer_.reset();
    return 0;
  }
  socket_bytes_ = bytes;
  if (const MonotonicTime now = transport_.io_.loop.now(); now >= period_end_) {
    period_end_ = now + kPeriod;
    steady_ = !held_up_ && read_.current > 0 && read_.previous > 0;
    read_.Roll();
    written_.Roll();
    Fit();
    held_up_ = held_up_ && read_.recent() == 0;
  }
  return bytes;
}

// The ends of a tunnel set their own pace, and an application is trusted to read a request in the
// end.
bool Transfer::MayStall() const {
  if (transport_.aborting()) return false;
  const Protocol protocol = transport_.protocol();
  return protocol == Protocol::kTcp || transport_.side_ == Side::kUpstream ||
         (protocol == Protocol::kWebSocket && transport_.open());
}

bool Transfer::IsLingering() const {
  return transport_.closing() && transport_.work().closer.lingering();
}

void Transfer::WatchProgress() {
  progressed_ = transport_.io_.loop.now();
  SetProgressTimer();
}

void Transfer::SetProgressTimer() {
  const IoContext& io = transport_.io_;
  progress_timer_.Set(io.loop.now() + (IsLingering()
                                           ? transport_.work().closer.check_interval()
                                           : io.options.http.stall_timeout / kChecksPerStall));
}

// The kernel reports a socket writable only when much of its buffer is free, which takes a slow
// reader longer than the stall timeout. So ask how much it still holds.
void Transfer::CheckProgress() {
  const IoContext& io = transport_.io_;
  const int unacknowledged = UnacknowledgedBytes(transport_.fd_.get());
  const bool moved = std::exchange(unacknowledged_, unacknowledged) != unacknowledged;
  if (moved || (unacknowledged > 0 && MayStall())) progressed_ = io.loop.now();
  const Duration stalled = io.loop.now() - progressed_;
  SetProgressTimer();
  // Either of these may destroy this.
  if (IsLingering())
    return transport_.work().closer.Check(transport_, unacknowledged == 0, stalled);
  if (stalled < io.options.http.stall_timeout || MayStall()) return;
  transport_.CountHit(Limit::kStallTimeout);
  transport_.error_ = ETIMEDOUT;
  transport_.Reset();
}

}  // namespace outrider
