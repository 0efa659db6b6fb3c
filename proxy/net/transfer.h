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

namespace outrider {

class Transport;

// What a Transport needs only while it moves much, is held up, or lingers. It measures the traffic,
// borrows an allowance for it, and watches that the peer goes on taking the output. It has the
// transport destroy it once the socket is quiet.
class Transfer final : public BusySocket, public FreeListed<Transfer> {
 public:
  explicit Transfer(Transport& transport);
  ~Transfer();

  // The bytes that may wait in each buffer; see BufferLender.
  size_t allowance() const { return allowance_; }
  // What the kernel held when it was last measured.
  size_t socket_bytes() const { return socket_bytes_; }

  void CountRead(size_t bytes) { Count(read_, bytes); }
  // Reading has had to wait for whoever takes the bytes.
  void OnHeldUp() { held_up_ = true; }
  void BeforeWrite() { Count(written_, 0); }
  void CountWritten(size_t bytes) {
    unacknowledged_ = -1;  // Progress, whatever the next check finds.
    Count(written_, bytes);
  }

  // Output waits. Unless the peer may take as long as it likes, this begins to watch it.
  void OnBacklog() {
    if (!progress_timer_.armed() && !MayStall()) WatchProgress();
  }
  void WatchProgress();
  void StopWatching() { progress_timer_.Cancel(); }

  std::optional<InputGathering>& gathering() { return gathering_; }
  // A byte of urgent data, to be sent behind the output.
  std::optional<char>& urgent() { return urgent_; }

 private:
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

  void Count(Flow& flow, size_t bytes) {
    flow.current += bytes;
    if (flow.current < flow.next_fit) return;
    flow.next_fit = 2 * flow.current + 1;
    Fit();
  }
  // Renews the allowance, and sizes the kernel's buffers to it.
  void Fit();
  int64_t Measure() override;

  bool MayStall() const;
  bool IsLingering() const;
  void SetProgressTimer();
  void CheckProgress();

  Transport& transport_;
  Timer progress_timer_;
  std::optional<InputGathering> gathering_;
  Flow read_;
  Flow written_;
  MonotonicTime period_end_;
  MonotonicTime progressed_;  // When the peer last took bytes, as far as has been seen.
  size_t allowance_;
  int64_t loan_ = 0;
  int64_t socket_bytes_ = 0;
  int unacknowledged_ = -1;  // In the kernel, at the last check of progress.
  std::optional<char> urgent_;
  bool held_up_ = false;  // In this period.
  bool steady_ = false;   // Reading went on through the last period, and has not had to wait.
};

}  // namespace outrider
