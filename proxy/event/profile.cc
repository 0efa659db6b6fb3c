#include "proxy/event/profile.h"

#include <chrono>

namespace outrider {
namespace {

// Turns become slow when their moving average rises above the first, and stay so until it falls
// below the second. In a storm of handshakes they average a little more than the first.
constexpr Duration kSlowTurn = std::chrono::microseconds(250);
constexpr Duration kQuickTurn = std::chrono::microseconds(125);
constexpr int kAveragedTurns = 32;

}  // namespace

TaskStats::~TaskStats() {
  for (const auto& by_class : times_) {
    for (const std::atomic<TaskTimes*>& times : by_class) delete times.load();
  }
}

void TaskStats::Record(TaskName name, TaskClass task_class, Duration latency, Duration run) {
  auto& slot = times_[static_cast<size_t>(name)][static_cast<size_t>(task_class)];
  TaskTimes* times = slot.load(std::memory_order_relaxed);
  if (times == nullptr) slot.store(times = new TaskTimes, std::memory_order_release);
  times->latency.Observe(latency);
  times->run.Observe(run);
}

void TurnStats::SetMode(Profiling mode) {
  mode_ = mode;
  Decide();
}

void TurnStats::Record(Duration turn) {
  times_.Observe(turn);
  average_ += (turn - average_) / kAveragedTurns;
  slow_ = average_ > (slow_ ? kQuickTurn : kSlowTurn);
  Decide();
}

void TurnStats::Decide() {
  profiling_.store(mode_ == Profiling::kAuto ? slow_ : mode_ == Profiling::kOn,
                   std::memory_order_relaxed);
}

}  // namespace outrider
