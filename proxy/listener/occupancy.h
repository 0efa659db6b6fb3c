#pragma once

#include <atomic>
#include <cstdint>

#include "proxy/event/list.h"
#include "proxy/event/time.h"
#include "proxy/listener/downstream.h"

namespace outrider::listener {

// How many client connections one worker has, and which would give way at `server.max_connections`.
class Occupancy {
 public:
  // For any thread. Whoever assigns a connection adds it to the count.
  std::atomic<int64_t>& count() { return count_; }
  // Since when the one that would give way has been idle, as of the last `Review`; or `kNever`.
  MonotonicTime longest_idle() const { return longest_idle_.load(std::memory_order_relaxed); }

  // Whether there is one. If so the caller sees to an `EvictOne`, and until then there is no other.
  bool Claim() { return longest_idle_.exchange(kNever, std::memory_order_relaxed) != kNever; }

  // The rest is for the worker's thread.

  // It has no request from now on, until it leaves the list.
  void AddIdle(Downstream& connection) { idle_.PushBack(connection); }

  // Returns the connection that would give way, if any.
  Downstream* Review(MonotonicTime now);
  void EvictOne(MonotonicTime now);

 private:
  std::atomic<int64_t> count_ = 0;
  std::atomic<MonotonicTime> longest_idle_ = kNever;
  List<Downstream, IdleTag> idle_;  // The longest idle first.
};

}  // namespace outrider::listener
