#include "proxy/event/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

namespace outrider {
namespace {

constexpr int kMaxEvents = 256;
constexpr int kTimerBudget = 256;

// Tasks per turn, by class. A bulk task moves up to buffer.reads_per_turn full reads, and a heavy
// one takes as long as hundreds of requests.
constexpr std::array<int, kTaskClassNames.size()> kBudgets = {64, 512, 4, 1};

constexpr std::chrono::milliseconds kLongestSleep = std::chrono::hours(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Loop>> Loop::Create() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  Fd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (epoll.valid() && doorbell.valid()) {
    std::unique_ptr<Loop> loop(new Loop(std::move(epoll), std::move(doorbell)));
    if (loop->Watch(loop->doorbell_.get(), *loop)) return loop;
  }
  return absl::ErrnoToStatus(errno, "cannot make an event loop");
}

void Loop::Run() {
  while (!stopped_) {
    Poll();
    RunTimers();
    RunClass(TaskClass::kUrgent);
    RunClass(TaskClass::kNormal);
    RunClass(TaskClass::kBulk);
    RunFlushes();
    RunClass(TaskClass::kHeavy);
    RunFlushes();
    FreeRetired();
  }
  stopped_ = false;
}

bool Loop::Watch(int fd, Pollable& pollable) {
  epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                       .data = {.ptr = &pollable}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

void Loop::Unwatch(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Loop::FreeRetired() {
  while (!retired_.empty()) {
    // Its destructor may retire more.
    const Retired object = std::move(retired_.back());
    retired_.pop_back();
  }
}

void Loop::Post(Message message) {
  const std::lock_guard lock(mailbox_mutex_);
  mailbox_.push_back(std::move(message));
  // Every write is a new edge, so the count is never read back.
  if (mailbox_.size() == 1) eventfd_write(doorbell_.get(), 1);
}

void Loop::OnEvents(uint32_t /*events*/) { Schedule(mailbox_task_, TaskClass::kUrgent); }

void Loop::ReadMailbox() {
  std::vector<Message> messages;
  {
    const std::lock_guard lock(mailbox_mutex_);
    messages.swap(mailbox_);
  }
  for (Message& message : messages) std::exchange(message, nullptr)();
}

int Loop::PollTimeout() {
  const auto waiting = [](const List<Task>& queue) { return !queue.empty(); };
  if (std::ranges::any_of(queues_, waiting) || waiting(flushes_)) return 0;
  if (timers_.earliest() <= now_) return 0;
  const Duration wait = std::min<Duration>(timers_.earliest() - now_, kLongestSleep);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
}

void Loop::Poll() {
  std::array<epoll_event, kMaxEvents> events;
  const int count = epoll_wait(epoll_.get(), events.data(), kMaxEvents, PollTimeout());
  now_ = MonotonicClock::now();
  for (int i = 0; i < count; ++i) {
    static_cast<Pollable*>(events[i].data.ptr)->OnEvents(events[i].events);
  }
}

void Loop::RunTimers() {
  // Input that arrived after the poll has not been seen, so no later deadline may pass as missed.
  const MonotonicTime polled = now_;
  for (int left = kTimerBudget; left > 0 && timers_.HasDue(polled); --left) {
    const TimerQueue::Due due = timers_.Pop();
    RunTimed(due.callback, TaskName::kTimer, TaskClass::kUrgent, due.deadline);
  }
}

void Loop::RunClass(TaskClass task_class) {
  List<Task>& queue = queues_[static_cast<size_t>(task_class)];
  for (int left = kBudgets[static_cast<size_t>(task_class)]; left > 0 && !queue.empty(); --left) {
    const Task& task = queue.PopFront();
    RunTimed(task.callback_, task.name_, task_class, task.woken_);
  }
}

void Loop::RunFlushes() {
  while (!flushes_.empty()) {
    const Task& task = flushes_.PopFront();
    RunTimed(task.callback_, task.name_, TaskClass::kNormal, task.woken_);
  }
}

// One clock read serves as this task's end and the next one's start.
void Loop::RunTimed(Callback callback, TaskName name, TaskClass task_class, MonotonicTime woken) {
  const MonotonicTime start = now_;
  woken_ = woken;
  callback();
  now_ = MonotonicClock::now();
  TaskTimes& times = stats_[static_cast<size_t>(name)][static_cast<size_t>(task_class)];
  times.latency.Observe(start - woken);
  times.run.Observe(now_ - start);
}

}  // namespace outrider
