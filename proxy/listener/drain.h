#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "proxy/event/time.h"
#include "proxy/http/server_connection.h"
#include "proxy/listener/identity.h"
#include "proxy/listener/reports.h"

namespace outrider::listener {

// One drain's scope and tally. The connections in it keep the counts, from any worker.
struct Drain {
  // A drain of the process leaves outbound listeners alone: the application needs them to finish.
  bool Covers(const Identity& of, uint64_t id) const {
    if (connection != 0) return connection == id;
    return listener != nullptr ? listener.get() == &of : !of.outbound();
  }
  bool whole_process() const { return connection == 0 && listener == nullptr; }
  // Whether it closes that listener's socket. All of a pod's ports lie behind a captured one, and
  // the application may need them while it stops.
  bool Closes(const Identity& of) const {
    return Covers(of, /*id=*/0) && !(of.captured && whole_process());
  }

  // Ends in kDrained, or in kServing if the drain is taken back.
  DrainProgress progress() const {
    const auto read = [](const std::atomic<int64_t>& count) {
      return static_cast<uint64_t>(std::max<int64_t>(count, 0));
    };
    return {phase, read(open_connections), read(active_requests), read(finished_requests),
            read(cut_requests)};
  }

  const std::shared_ptr<const Identity> listener;
  const uint64_t connection = 0;

  std::atomic<DrainPhase> phase = DrainPhase::kLameDuck;
  std::atomic<int64_t> open_connections = 0;
  std::atomic<int64_t> active_requests = 0;
  std::atomic<int64_t> finished_requests = 0;
  std::atomic<int64_t> cut_requests = 0;
};

// What the connections in a drain are to do now.
struct DrainOrder {
  std::shared_ptr<Drain> drain;
  DrainStage stage = DrainStage::kNone;     // kNone takes the drain back.
  std::optional<MonotonicTime> deadline;    // Without one, each protocol's own options apply.
  MonotonicTime default_deadline = kNever;  // Where those are unset. Known once it is closing.
};

}  // namespace outrider::listener
