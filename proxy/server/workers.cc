#include "proxy/server/workers.h"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "proxy/log/log.h"
#include "proxy/net/acceptor.h"
#include "proxy/server/cgroup.h"

namespace outrider::server {
namespace {

constexpr Duration kPolicyPatience = std::chrono::seconds(5);

// The other half is for the program itself, its connections and the kernel's own use.
int64_t DefaultMemoryLimit() {
  constexpr uint64_t kWithoutContainer = uint64_t{1} << 30;
  const std::optional<uint64_t> container = MemoryLimit();
  return static_cast<int64_t>(container ? *container / 2 : kWithoutContainer);
}

std::future<void> RunOn(Worker& worker, absl::FunctionRef<void(Worker&)> work) {
  std::packaged_task<void()> task([&worker, work] { work(worker); });
  std::future<void> done = task.get_future();
  worker.loop().Post(std::move(task));
  return done;
}

}  // namespace

class Workers::Gate final : public Acceptor::Handler {
 public:
  Gate(Workers& workers, Loop& loop, ListeningSocket socket)
      : workers_(workers), fd_(socket.fd.get()), acceptor_(loop, std::move(socket), *this) {}

  void set_listener(std::shared_ptr<listener::Identity> listener) {
    listener_ = std::move(listener);
  }
  void AcceptWaiting() { acceptor_.AcceptWaiting(); }

 private:
  bool HasRoom() override { return workers_.MakeRoom(fd_); }
  void OnAccept(Fd fd, const PeerAddress& peer) override {
    workers_.Assign(listener_, std::move(fd), peer);
  }

  Workers& workers_;
  const int fd_;
  std::shared_ptr<listener::Identity> listener_;
  Acceptor acceptor_;
};

absl::StatusOr<std::unique_ptr<Workers>> Workers::Start(size_t count, int64_t max_connections,
                                                        AccessLog& access_log) {
  std::unique_ptr<Workers> workers(new Workers(count, max_connections));
  for (size_t index = 0; index < count; ++index) {
    absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
    if (!loop.ok()) return loop.status();
    workers->workers_.push_back(std::make_unique<Worker>(
        index, *std::move(loop), access_log, workers->memory_,
        [all = workers.get()](const discovery::Update& update) {
          all->PostToEach([update](Worker& worker) { worker.AdoptEndpoints(update); });
        }));
  }
  return workers;
}

Workers::Workers(size_t count, int64_t max_connections)
    : max_connections_(max_connections),
      memory_{DefaultMemoryLimit(), static_cast<int64_t>(count)} {}

Workers::~Workers() {
  if (!workers_.empty()) RunOn(*workers_.front(), [this](Worker&) { gates_.clear(); }).wait();
  // Workers post to each other, so all must stop before any loop is destroyed.
  for (const auto& worker : workers_) worker->Stop();
}

void Workers::PostToEach(std::function<void(Worker&)> work) {
  const auto shared = std::make_shared<const std::function<void(Worker&)>>(std::move(work));
  for (const auto& worker : workers_) {
    worker->loop().Post([&to = *worker, shared] { (*shared)(to); });
  }
}

void Workers::OnEach(absl::FunctionRef<void(Worker&)> work) {
  std::vector<std::future<void>> results;
  results.reserve(workers_.size());
  for (const auto& worker : workers_) results.push_back(RunOn(*worker, work));
  for (const std::future<void>& result : results) result.wait();
}

void Workers::AwaitPolicies() {
  OnEach([](Worker& worker) { worker.set_awaits_policies(true); });
  RunOn(*workers_.front(), [this](Worker& first) { awaiting_since_ = first.loop().now(); }).wait();
}

void Workers::BeginServing() {
  OnEach([](Worker& worker) { worker.set_awaits_policies(false); });
  RunOn(*workers_.front(), [this](Worker&) { awaiting_since_.reset(); }).wait();
}

void Workers::SetPorts(std::vector<Port> ports) {
  const auto replace = [&](Worker& first) {
    std::map<uint64_t, std::unique_ptr<Gate>> old = std::exchange(gates_, {});
    for (Port& port : ports) {
      std::unique_ptr<Gate>& gate = gates_[port.id];
      gate = port.socket ? std::make_unique<Gate>(*this, first.loop(), *std::move(port.socket))
                         : std::move(old.extract(port.id).mapped());
      gate->set_listener(std::move(port.listener));
    }
    for (auto& [id, gate] : old) {
      // A listener that the first policies take away must not serve those who have queued for it.
      if (!awaiting_since_) gate->AcceptWaiting();
      gate.reset();
    }
  };
  RunOn(*workers_.front(), replace).wait();
}

// At the cap, a waiting client takes the place of the longest idle, or else waits on.
bool Workers::MakeRoom(int listening_fd) {
  Worker& first = *workers_.front();
  if (awaiting_since_ && first.loop().now() < *awaiting_since_ + kPolicyPatience) return false;
  int64_t total = 0;
  for (const auto& worker : workers_) {
    total += worker->occupancy().count().load(std::memory_order_relaxed);
  }
  if (total < first.options().server.max_connections.value_or(max_connections_)) return true;
  pollfd waiting = {.fd = listening_fd, .events = POLLIN};
  if (poll(&waiting, 1, 0) != 1) return false;
  if (EvictLongestIdle()) return true;
  if (const MonotonicTime now = first.loop().now(); now >= next_warning_) {
    next_warning_ = now + std::chrono::seconds(1);
    first.CountHit(Limit::kMaxConnections);
    LogThrottled(Severity::kWarning,
                 "new connections must wait; raise server.max_connections or the open-file limit",
                 {{"connections", std::to_string(total)}});
  }
  return false;
}

bool Workers::EvictLongestIdle() {
  Worker& first = *workers_.front();
  first.occupancy().Review(first.loop().now());
  const auto since = [](const auto& worker) { return worker->occupancy().longest_idle(); };
  const auto& chosen = *std::ranges::min_element(workers_, {}, since);
  if (!chosen->occupancy().Claim()) return false;
  const auto evict = [&worker = *chosen] { worker.occupancy().EvictOne(worker.loop().now()); };
  if (chosen.get() == &first) {
    evict();
  } else {
    chosen->loop().Post(evict);
  }
  return true;
}

void Workers::Assign(const std::shared_ptr<listener::Identity>& listener, Fd fd,
                     const PeerAddress& peer) {
  const uint64_t id = ++accepted_;
  Worker& first = *workers_.front();
  listener->last_accepted.store(first.loop().now(), std::memory_order_relaxed);
  // The search starts at another worker each time, so that ties are shared out too.
  Worker* chosen = workers_[id % workers_.size()].get();
  for (const auto& worker : workers_) {
    if (worker->occupancy().count() < chosen->occupancy().count()) chosen = worker.get();
  }
  ++chosen->occupancy().count();
  if (chosen == &first) return first.AddConnection(*listener, std::move(fd), peer, id);
  chosen->loop().Post([chosen, listener, fd = std::move(fd), peer, id]() mutable {
    chosen->AddConnection(*listener, std::move(fd), peer, id);
  });
}

}  // namespace outrider::server
