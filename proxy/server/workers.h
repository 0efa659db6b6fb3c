#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proxy/log/access_log.h"
#include "proxy/net/socket.h"
#include "proxy/server/snapshot.h"
#include "proxy/server/worker.h"

namespace outrider::server {

// All the workers. The first also accepts, and gives each connection to the least loaded.
class Workers {
 public:
  // A listening socket, and the listener that its connections are for.
  struct Port {
    uint64_t id = 0;
    std::shared_ptr<listener::Identity> listener;
    std::optional<ListeningSocket> socket;  // Given once, when the port is new.
  };

  // `max_connections` applies while `server.max_connections` is unset.
  static absl::StatusOr<std::unique_ptr<Workers>> Start(size_t count, int64_t max_connections,
                                                        AccessLog& access_log);
  ~Workers();

  // Runs `work` on every worker's thread at once, and waits for all.
  void OnEach(absl::FunctionRef<void(Worker&)> work);
  // The same, and does not wait.
  void PostToEach(std::function<void(Worker&)> work);

  // From the first until the second, every caller is refused. But for the first few seconds none is
  // accepted, since the policies are usually only a moment away.
  void AwaitPolicies();
  void BeginServing();

  // Accepts on these ports from now on. Any other is closed, once what waits there is accepted.
  // Every worker must know all their listeners, old and new.
  void SetPorts(std::vector<Port> ports);

  const std::vector<std::unique_ptr<Worker>>& all() const { return workers_; }

 private:
  class Gate;

  Workers(size_t count, int64_t max_connections);

  bool MakeRoom(int listening_fd);
  bool EvictLongestIdle();
  void Assign(const std::shared_ptr<listener::Identity>& listener, Fd fd, const PeerAddress& peer);

  const int64_t max_connections_;
  ProcessMemory memory_;
  std::vector<std::unique_ptr<Worker>> workers_;

  // On the first worker's thread.
  std::map<uint64_t, std::unique_ptr<Gate>> gates_;
  uint64_t accepted_ = 0;
  MonotonicTime next_warning_;
  std::optional<MonotonicTime> awaiting_since_;
};

}  // namespace outrider::server
