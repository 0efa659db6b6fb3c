#include "proxy/net/transport_activity.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <memory>

namespace outrider {
namespace {

// A little less than the time between two measurements, so that each ends a period.
constexpr Duration kPeriod = std::chrono::milliseconds(240);

// A buffer may grow to this many times what has lately passed through it.
constexpr uint64_t kGrowth = 8;

}  // namespace

Transport::Activity::Activity(Transport& owner)
    : transport(owner),
      progress_timer(owner.io_.loop.timers(), Callback::To<&Transport::CheckProgress>(&owner)),
      period_end(owner.io_.loop.now() + kPeriod),
      allowance(owner.io_.memory.lender().opening()) {
  owner.io_.memory.Add(*this);
}

Transport::Activity::~Activity() {
  transport.io_.memory.ForgetSocketBytes(socket_bytes);
  transport.io_.memory.lender().Update(loan, 0);
}

void Transport::Activity::Fit() {
  BufferLender& lender = transport.io_.memory.lender();
  const int fd = transport.fd_.get();
  allowance = lender.Affordable(loan, std::max(read.recent(), written.recent()));
  size_t invited = 0;
  if (read.recent() > 0 || held_up) {
    invited += transport.buffers_.LimitReceiving(fd, {.allowance = allowance,
                                                      .wanted = kGrowth * read.recent(),
                                                      .held_up = held_up,
                                                      .steady = steady && !held_up});
  }
  if (const uint64_t sending = written.recent() + transport.backlog(); sending > 0) {
    transport.buffers_.LimitSending(fd, allowance);
    invited += std::min<uint64_t>({allowance, kGrowth * sending, kMaxQueuedOutput * 4});
  }
  lender.Update(loan, std::max(invited, transport.held()));
}

int64_t Transport::Activity::Measure() {
  std::array<uint32_t, SK_MEMINFO_VARS> info = {};
  socklen_t size = sizeof info;
  getsockopt(transport.fd_.get(), SOL_SOCKET, SO_MEMINFO, info.data(), &size);
  // TCP counts what it queues to send; a Unix socket, what its peer has not read.
  const int64_t bytes = int64_t{info[SK_MEMINFO_RMEM_ALLOC]} +
                        std::max(info[SK_MEMINFO_WMEM_QUEUED], info[SK_MEMINFO_WMEM_ALLOC]);
  if (bytes == 0 && !progress_timer.armed() && !gathering && !urgent && read.recent() == 0 &&
      written.recent() == 0) {
    transport.activity_.reset();
    return 0;
  }
  socket_bytes = bytes;
  if (const MonotonicTime now = transport.io_.loop.now(); now >= period_end) {
    period_end = now + kPeriod;
    steady = !held_up && read.current > 0 && read.previous > 0;
    read.Roll();
    written.Roll();
    Fit();
    held_up = held_up && read.recent() == 0;
  }
  return bytes;
}

Transport::Activity& Transport::Activate() {
  if (!activity_) activity_ = std::make_unique<Activity>(*this);
  return *activity_;
}

size_t Transport::allowance() const {
  return activity_ ? activity_->allowance : io_.memory.lender().opening();
}

size_t Transport::queue_limit() const {
  if (activity_ && activity_->urgent) return 0;
  // A power of two, so that it fills its blocks.
  return std::min(std::bit_floor(allowance()) / 2, kMaxQueuedOutput);
}

size_t Transport::held() const {
  const size_t plaintext = work_ ? work_->input.size() + work_->output.held() : 0;
  const size_t ciphertext = tls_ ? tls_->received().size() + tls_->sending().size() : 0;
  return plaintext + ciphertext + (activity_ ? activity_->socket_bytes : 0);
}

}  // namespace outrider
