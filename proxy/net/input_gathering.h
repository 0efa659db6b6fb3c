#pragma once

#include <cstddef>

#include "proxy/event/loop.h"

namespace outrider {

// While a large body arrives fast but in small writes, has the kernel wake us for a batch of them
// and not for each. Bytes wait for the rest of their batch for about 4 ms at most, and a
// flow too slow to fill one in that time is left alone.
class InputGathering {
 public:
  // `fd` must stay open for as long as this lives.
  InputGathering(Loop& loop, int fd)
      : loop_(loop), timer_(loop.timers(), Callback::To<&InputGathering::Stop>(this)), fd_(fd) {}
  ~InputGathering() { Stop(); }

  // After each read, for as long as more than `batch` bytes are sure to follow.
  void OnRead(size_t received, size_t batch);

 private:
  void Stop();
  void SetLowWaterMark(size_t bytes);

  Loop& loop_;
  Timer timer_;
  MonotonicTime period_end_;
  size_t period_bytes_ = 0;
  const int fd_;
  bool gathering_ = false;
};

}  // namespace outrider
