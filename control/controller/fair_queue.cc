#include "control/controller/fair_queue.h"

#include <utility>

namespace outrider::controller {

FairQueue::FairQueue() {
  for (std::jthread& thread : threads_) {
    thread = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  }
}

bool FairQueue::Add(const std::string& lane, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  const auto found = lanes_.try_emplace(lane).first;
  if (waiting_ >= kMaxWaiting && found->second.waiting.size() >= kLeastPerLane) return false;
  found->second.waiting.push_back(std::move(work));
  ++waiting_;
  OfferTurn(found);
  return true;
}

void FairQueue::OfferTurn(Lanes::iterator lane) {
  Lane& state = lane->second;
  if (state.has_turn || state.waiting.empty() || state.running == kThreadsPerLane) return;
  state.has_turn = true;
  turns_.push_back(lane);
  offered_.notify_one();
}

void FairQueue::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (offered_.wait(lock, stop, [this] { return !turns_.empty(); })) {
    const Lanes::iterator lane = turns_.front();
    turns_.pop_front();
    Lane& state = lane->second;
    const std::function<void()> work = std::move(state.waiting.front());
    state.waiting.pop_front();
    --waiting_;
    ++state.running;
    state.has_turn = false;
    OfferTurn(lane);
    lock.unlock();
    work();
    lock.lock();
    if (--state.running == 0 && state.waiting.empty()) {
      lanes_.erase(lane);
    } else {
      OfferTurn(lane);
    }
  }
}

}  // namespace outrider::controller
