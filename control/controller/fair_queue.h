#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

namespace outrider::controller {

// Runs work that may block, on threads of its own. Lanes take turns, and none gets all the threads,
// so a caller with much work or slow work delays chiefly itself. Any thread may call.
class FairQueue {
 public:
  static constexpr size_t kThreads = 16;
  static constexpr size_t kThreadsPerLane = 4;

  // When this much is waiting, only a lane that has less than `kLeastPerLane` may add to it.
  static constexpr size_t kMaxWaiting = 4096;
  static constexpr size_t kLeastPerLane = 8;

  // Its destructor waits for all the work to be done.
  FairQueue();

  // Returns false, and drops `work`, if there is no room.
  [[nodiscard]] bool Add(const std::string& lane, std::function<void()> work);

 private:
  struct Lane {
    std::deque<std::function<void()>> waiting;
    size_t running = 0;
    bool has_turn = false;
  };
  using Lanes = std::map<std::string, Lane>;

  void Run(const std::stop_token& stop);
  void OfferTurn(Lanes::iterator lane);

  std::mutex mutex_;
  std::condition_variable_any offered_;
  Lanes lanes_;
  std::list<Lanes::iterator> turns_;
  size_t waiting_ = 0;
  std::array<std::jthread, kThreads> threads_;
};

}  // namespace outrider::controller
