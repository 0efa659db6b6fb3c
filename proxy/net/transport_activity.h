#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "proxy/buffer/free_list.h"
#include "proxy/event/timer.h"
#include "proxy/net/input_gathering.h"
#include "proxy/net/memory_account.h"
#include "proxy/net/transport.h"

namespace outrider {

// What a transport needs only while it moves much, is held up, or lingers.
struct Transport::Activity final : BusySocket, FreeListed<Activity> {
  // The bytes that have passed one way, in this period and in the one before.
  struct Flow {
    uint64_t recent() const { return std::max(current, previous); }
    void Roll() {
      previous = std::exchange(current, 0);
      next_fit = 2 * previous;
    }

    uint64_t current = 0;
    uint64_t previous = 0;
    uint64_t next_fit = 0;  // When `current` has reached it, the buffers may grow.
  };

  explicit Activity(Transport& owner);
  ~Activity();

  void Count(Flow& flow, size_t bytes) {
    flow.current += bytes;
    if (flow.current < flow.next_fit) return;
    flow.next_fit = 2 * flow.current + 1;
    Fit();
  }

  // Renews the allowance, and sizes the kernel's buffers to it.
  void Fit();

  int64_t Measure() override;

  Transport& transport;
  Timer progress_timer;
  std::optional<InputGathering> gathering;
  Flow read;
  Flow written;
  MonotonicTime period_end;
  MonotonicTime progressed;  // When the peer last took bytes, as far as has been seen.
  size_t allowance;
  int64_t loan = 0;
  int64_t socket_bytes = 0;    // When last measured.
  int unacknowledged = -1;     // In the kernel, at the last check of progress.
  std::optional<char> urgent;  // To be sent behind the output.
  bool held_up = false;        // Reading has had to wait in this period.
  bool steady = false;         // It went on through the last period, and has not had to wait.
};

}  // namespace outrider
