#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "control/kube/api.h"

namespace outrider::kube {

// An API server that gives the replies that a test has queued, in order. A request waits for its
// reply. A watch takes replies as its events, until one is an error or null, which ends it.
class ScriptedApi final : public Api {
 public:
  void Reply(absl::StatusOr<Json> reply) {
    const std::lock_guard lock(mutex_);
    replies_.push_back(std::move(reply));
    queued_.notify_all();
  }

  std::vector<Request> requests() const {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

  absl::StatusOr<Json> Call(const Request& request) override {
    Record(request);
    return NextReply(request);
  }

  absl::Status Watch(const Request& request, absl::FunctionRef<void()> on_open,
                     absl::FunctionRef<void(const Json&)> on_event) override {
    Record(request);
    while (true) {
      const absl::StatusOr<Json> event = NextReply(request);
      if (!event.ok() || event->is_null()) return event.status();
      on_open();
      on_event(*event);
    }
  }

 private:
  void Record(const Request& request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }

  absl::StatusOr<Json> NextReply(const Request& request) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, request.stop, [this] { return !replies_.empty(); })) {
      return absl::CancelledError("stopping");
    }
    absl::StatusOr<Json> reply = std::move(replies_.front());
    replies_.pop_front();
    return reply;
  }

  mutable std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<absl::StatusOr<Json>> replies_;
  std::vector<Request> requests_;
};

}  // namespace outrider::kube
