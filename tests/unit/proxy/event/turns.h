// Drives a loop from a test's own thread.
#pragma once

#include <chrono>
#include <thread>

#include "proxy/event/loop.h"

namespace outrider {

// Runs one turn, which does not sleep in its poll.
inline void Turn(Loop& loop) {
  loop.Post([&loop] { loop.Stop(); });
  loop.Run();
}

// Returns false if `done` is still false after a time that no healthy run takes.
template <typename Condition>
[[nodiscard]] bool TurnUntil(Loop& loop, Condition done) {
  const MonotonicTime deadline = MonotonicClock::now() + std::chrono::seconds(20);
  while (!done()) {
    if (MonotonicClock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    Turn(loop);
  }
  return true;
}

}  // namespace outrider
