#include "proxy/net/input_gathering.h"

#include <sys/socket.h>

#include <chrono>

#include "proxy/net/socket.h"

namespace outrider {
namespace {

constexpr Duration kPatience = std::chrono::milliseconds(4);

}  // namespace

void InputGathering::OnRead(size_t received, size_t batch) {
  if (!gathering_) {
    if (loop_.now() >= period_end_) {
      // How long the period's first bytes took to come is unknown, so they do not count.
      period_end_ = loop_.now() + kPatience;
      period_bytes_ = 0;
      return;
    }
    if (received < batch / 2) period_bytes_ += received;
    if (period_bytes_ < batch) return;
    SetLowWaterMark(batch);
  }
  timer_.Set(loop_.now() + kPatience);
}

// Lowering the mark makes the kernel report whatever has gathered.
void InputGathering::Stop() {
  if (gathering_) SetLowWaterMark(1);
}

void InputGathering::SetLowWaterMark(size_t bytes) {
  SetSocketOption(fd_, SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(bytes));
  gathering_ = bytes > 1;
}

}  // namespace outrider
