#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/listener/drain.h"
#include "proxy/server/ports.h"
#include "proxy/server/snapshot.h"
#include "proxy/server/workers.h"

namespace outrider::server {

// Takes each drain through its phases. Only `process_phase` is thread-safe.
class Drains {
 public:
  Drains(Workers& workers, Ports& ports) : workers_(workers), ports_(ports) {}

  // Drains that listener, that connection or, with neither, the process. If that is already under
  // way it is joined, and `deadline` can only bring its end forward. If the process `exits`
  // afterwards, it also waits for the bytes that are on their way through outbound listeners.
  std::shared_ptr<const listener::Drain> Start(std::shared_ptr<const listener::Identity> listener,
                                               uint64_t connection,
                                               std::optional<Duration> deadline,
                                               const Snapshot& snapshot, bool exits);

  // Moves on those whose time has come. Returns whether any is still under way.
  bool Advance(const Snapshot& snapshot);

  // Takes back the drains of the process and of listeners.
  void Cancel();

  listener::DrainPhase process_phase() const { return process_phase_; }
  // The furthest phase of the drains that cover all of `listener`.
  listener::DrainPhase PhaseOf(const listener::Identity& listener) const;
  bool IsOpen(const listener::Identity& listener) const;

 private:
  struct Entry {
    std::shared_ptr<listener::Drain> drain;
    MonotonicTime began;
    std::optional<MonotonicTime> deadline;
    MonotonicTime closing_since;
    MonotonicTime default_deadline = kNever;
    bool exits = false;
    MonotonicTime last_delivering;
  };

  static MonotonicTime LameDuckEnd(const Entry& entry, const Snapshot& snapshot);
  void BeginClosing(Entry& entry, const Options& options);
  bool IsDelivering(bool with_outbound);
  bool AwaitsDelivery(Entry& entry, const Options& options);
  void Enter(const Entry& entry, listener::DrainPhase phase);
  void Order(const Entry& entry);

  Workers& workers_;
  Ports& ports_;
  std::vector<Entry> entries_;  // A drained process or listener stays, to keep its sockets closed.
  std::atomic<listener::DrainPhase> process_phase_ = listener::DrainPhase::kServing;
};

}  // namespace outrider::server
