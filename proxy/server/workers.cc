#include "proxy/server/workers.h"

#include <algorithm>
#include <future>
#include <utility>

#include "proxy/log/log.h"
#include "proxy/net/acceptor.h"

namespace outrider {
namespace {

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
      : workers_(workers), acceptor_(loop, std::move(socket), *this) {}

  void set_listener(std::shared_ptr<ListenerIdentity> listener) { listener_ = std::move(listener); }
  void AcceptWaiting() { acceptor_.AcceptWaiting(); }

 private:
  bool HasRoom() override { return workers_.HasRoom(); }
  void OnAccept(Fd fd, const PeerAddress& peer) override {
    workers_.Assign(listener_, std::move(fd), peer);
  }

  Workers& workers_;
  std::shared_ptr<ListenerIdentity> listener_;
  Acceptor acceptor_;
};

absl::StatusOr<std::unique_ptr<Workers>> Workers::Start(size_t count, int64_t max_connections,
                                                        AccessLog& access_log) {
  std::unique_ptr<Workers> workers(new Workers(max_connections));
  for (size_t index = 0; index < count; ++index) {
    absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
    if (!loop.ok()) return loop.status();
    workers->workers_.push_back(std::make_unique<Worker>(index, *std::move(loop), access_log));
  }
  return workers;
}

Workers::Workers(int64_t max_connections) : max_connections_(max_connections) {}

Workers::~Workers() {
  if (!workers_.empty()) RunOn(*workers_.front(), [this](Worker&) { gates_.clear(); }).wait();
}

void Workers::OnEach(absl::FunctionRef<void(Worker&)> work) {
  std::vector<std::future<void>> results;
  results.reserve(workers_.size());
  for (const auto& worker : workers_) results.push_back(RunOn(*worker, work));
  for (const std::future<void>& result : results) result.wait();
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
      gate->AcceptWaiting();
      gate.reset();
    }
  };
  RunOn(*workers_.front(), replace).wait();
}

bool Workers::HasRoom() {
  int64_t total = 0;
  for (const auto& worker : workers_) total += worker->load().load(std::memory_order_relaxed);
  if (total < max_connections_) return true;
  const MonotonicTime now = workers_.front()->loop().now();
  if (now >= next_warning_) {
    next_warning_ = now + std::chrono::seconds(10);
    LogThrottled(Severity::kWarning, "new connections must wait; raise the open-file limit",
                 {{"connections", std::to_string(total)}});
  }
  return false;
}

void Workers::Assign(const std::shared_ptr<ListenerIdentity>& listener, Fd fd,
                     const PeerAddress& peer) {
  const uint64_t id = ++accepted_;
  Worker& first = *workers_.front();
  listener->last_accepted.store(first.loop().now(), std::memory_order_relaxed);
  // The search starts at another worker each time, so that ties are shared out too.
  Worker* chosen = workers_[id % workers_.size()].get();
  for (const auto& worker : workers_) {
    if (worker->load() < chosen->load()) chosen = worker.get();
  }
  ++chosen->load();
  if (chosen == &first) return first.AddConnection(*listener, std::move(fd), peer, id);
  chosen->loop().Post([chosen, listener, fd = std::move(fd), peer, id]() mutable {
    chosen->AddConnection(*listener, std::move(fd), peer, id);
  });
}

}  // namespace outrider
