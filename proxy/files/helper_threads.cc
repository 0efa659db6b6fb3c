#include "proxy/files/helper_threads.h"

#include <pthread.h>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <utility>

namespace outrider::files {
namespace {

// More than one, so that a slow read does not hold up every open.
constexpr size_t kMaxThreads = 4;

struct Queue {
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<absl::AnyInvocable<void()>> jobs;
  size_t threads = 0;
  size_t busy = 0;
};

void* Serve(void* erased) {
  pthread_setname_np(pthread_self(), "files");
  Queue& queue = *static_cast<Queue*>(erased);
  std::unique_lock lock(queue.mutex);
  while (true) {
    queue.filled.wait(lock, [&] { return !queue.jobs.empty(); });
    absl::AnyInvocable<void()> job = std::move(queue.jobs.front());
    queue.jobs.pop_front();
    ++queue.busy;
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    --queue.busy;
  }
}

}  // namespace

bool RunOnHelperThread(absl::AnyInvocable<void()> job) {
  static Queue& queue = *new Queue;  // Never destroyed: a thread may be stuck on a dead mount.
  {
    const std::lock_guard lock(queue.mutex);
    // std::thread would throw where a pod has reached its limit on processes.
    pthread_t thread;
    if (queue.busy + queue.jobs.size() >= queue.threads && queue.threads < kMaxThreads &&
        pthread_create(&thread, nullptr, Serve, &queue) == 0) {
      pthread_detach(thread);
      ++queue.threads;
    }
    if (queue.threads == 0) return false;
    queue.jobs.push_back(std::move(job));
  }
  queue.filled.notify_one();
  return true;
}

}  // namespace outrider::files
