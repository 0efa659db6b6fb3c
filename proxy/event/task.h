#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "metrics/cells.h"
#include "proxy/event/callback.h"
#include "proxy/event/list.h"
#include "proxy/event/time.h"

namespace outrider {

// In the order in which a loop turn serves them.
enum class TaskClass : uint8_t { kUrgent, kNormal, kBulk, kHeavy };
inline constexpr auto kTaskClassNames =
    std::to_array<std::string_view>({"urgent", "normal", "bulk", "heavy"});

enum class TaskName : uint8_t {
  kAccept,
  kMailbox,
  kTimer,
  kDownstreamRead,
  kDownstreamWrite,
  kUpstreamRead,
  kUpstreamWrite,
  kHandshake,
  kPool,
  kHeadSent,
};
inline constexpr auto kTaskNames = std::to_array<std::string_view>(
    {"accept", "mailbox", "timer", "downstream_read", "downstream_write", "upstream_read",
     "upstream_write", "handshake", "pool", "head_sent"});

// Work that a `Loop` runs later, embedded in its owner. Destroying it cancels it.
class Task : public ListNode<Task> {
 public:
  Task(TaskName name, Callback callback) : callback_(callback), name_(name) {}

  void Rename(TaskName name) { name_ = name; }
  void Cancel() { Unlink(); }

 private:
  friend class Loop;

  Callback callback_;
  MonotonicTime woken_;
  TaskName name_;
};

struct TaskTimes {
  metrics::ShortTimeHistogram latency;  // From wake-up to start.
  metrics::ShortTimeHistogram run;
};

// By name, then class.
using TaskStats = std::array<std::array<TaskTimes, kTaskClassNames.size()>, kTaskNames.size()>;

}  // namespace outrider
