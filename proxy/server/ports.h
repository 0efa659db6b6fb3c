#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proxy/server/snapshot.h"
#include "proxy/server/workers.h"

namespace outrider::server {

// Which socket each listener has, and whether it is open. A change is first bound whole, which may
// fail and affects nothing, and then committed. Not thread-safe.
class Ports {
  struct Entry {
    std::shared_ptr<listener::Identity> listener;
    uint64_t id = 0;  // Zero while closed.
    std::optional<ListeningSocket> new_socket;
  };

 public:
  using Change = std::vector<Entry>;
  using IsOpen = absl::FunctionRef<bool(const listener::Identity&)>;

  // A socket stays while some listener has its address, and one that reopens gets its port back.
  absl::StatusOr<Change> Bind(const Snapshot& snapshot, IsOpen is_open);
  void Commit(Change change, Workers& workers);

  // Closes the sockets of the listeners that are no longer open.
  void CloseUnless(IsOpen is_open, Workers& workers);

 private:
  const Entry* FindPredecessor(const Snapshot& snapshot, const Snapshot::Listener& listener,
                               const Change& change) const;

  std::vector<Entry> entries_;
  uint64_t last_id_ = 0;
};

}  // namespace outrider::server
