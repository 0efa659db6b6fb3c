// Where a loop's time goes. The loop's thread writes these, and any thread reads them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "api/options.h"
#include "metrics/cells.h"
#include "proxy/event/task.h"

namespace outrider {

struct TaskTimes {
  metrics::FineTimeHistogram latency;  // From wake-up to start.
  metrics::FineTimeHistogram run;
};

class TaskStats {
 public:
  TaskStats() = default;
  TaskStats(const TaskStats&) = delete;
  TaskStats& operator=(const TaskStats&) = delete;
  ~TaskStats();

  void Record(TaskName name, TaskClass task_class, Duration latency, Duration run);

  // Calls `visit(name, class, times)`, the first two as text, for each pair that has been recorded.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (size_t name = 0; name < kTaskNames.size(); ++name) {
      for (size_t of = 0; of < kTaskClassNames.size(); ++of) {
        const TaskTimes* times = times_[name][of].load(std::memory_order_acquire);
        if (times != nullptr) visit(kTaskNames[name], kTaskClassNames[of], *times);
      }
    }
  }

 private:
  // Owned, and made at first use.
  std::array<std::array<std::atomic<TaskTimes*>, kTaskClassNames.size()>, kTaskNames.size()>
      times_ = {};
};

// How long turns take, the wait in the poll left out, and so whether tasks are being profiled.
class TurnStats {
 public:
  void SetMode(Profiling mode);
  void Record(Duration turn);

  bool profiling() const { return profiling_.load(std::memory_order_relaxed); }
  const metrics::ShortTimeHistogram& times() const { return times_; }

 private:
  void Decide();

  metrics::ShortTimeHistogram times_;
  Duration average_{};
  Profiling mode_ = Profiling::kOn;
  bool slow_ = false;
  std::atomic<bool> profiling_ = true;
};

}  // namespace outrider
