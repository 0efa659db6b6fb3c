#include "proxy/net/transport_activity.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

namespace outrider {

Transport::Activity::Activity(Transport& owner)
    : transport(owner),
      progress_timer(owner.io_.loop.timers(), Callback::To<&Transport::CheckProgress>(&owner)) {
  owner.io_.memory.Add(*this);
}

Transport::Activity::~Activity() { transport.io_.memory.ForgetSocketBytes(socket_bytes); }

int64_t Transport::Activity::Measure() {
  std::array<uint32_t, SK_MEMINFO_VARS> info = {};
  socklen_t size = sizeof info;
  getsockopt(transport.fd_.get(), SOL_SOCKET, SO_MEMINFO, info.data(), &size);
  // TCP counts what it queues to send; a Unix socket, what its peer has not read.
  const int64_t bytes = int64_t{info[SK_MEMINFO_RMEM_ALLOC]} +
                        std::max(info[SK_MEMINFO_WMEM_QUEUED], info[SK_MEMINFO_WMEM_ALLOC]);
  if (bytes == 0 && !progress_timer.armed() && !gathering) {
    transport.activity_.reset();
  } else {
    socket_bytes = bytes;
  }
  return bytes;
}

Transport::Activity& Transport::Activate() {
  if (!activity_) activity_ = std::make_unique<Activity>(*this);
  return *activity_;
}

size_t Transport::held() const {
  const size_t plaintext = work_ ? work_->input.size() + work_->output.held() : 0;
  const size_t ciphertext = tls_ ? tls_->received().size() + tls_->sending().size() : 0;
  return plaintext + ciphertext + (activity_ ? activity_->socket_bytes : 0);
}

}  // namespace outrider
