#include "proxy/server/ports.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proxy/log/log.h"

namespace outrider::server {

absl::StatusOr<Ports::Change> Ports::Bind(const Snapshot& snapshot, IsOpen is_open) {
  Change change;
  for (const Snapshot::Listener& listener : snapshot.listeners) {
    const Entry* old = FindPredecessor(snapshot, listener, change);
    const bool open = is_open(*listener.identity);
    Entry entry = {.listener = listener.identity};
    Address bound = old != nullptr ? old->listener->bound : Address();
    if (old != nullptr && (old->id != 0 || !open)) {
      entry.id = open ? old->id : 0;
    } else {
      absl::StatusOr<ListeningSocket> socket =
          old != nullptr ? ListeningSocket::Open(bound) : ListeningSocket::Open(listener.address);
      if (!socket.ok()) {
        return absl::Status(socket.status().code(),
                            absl::StrCat("listener \"", listener.identity->name,
                                         "\": ", socket.status().message()));
      }
      bound = socket->address;
      if (open) {
        entry.id = ++last_id_;
        entry.new_socket = *std::move(socket);
      }
    }
    if (old == nullptr || old->listener != listener.identity) listener.identity->bound = bound;
    change.push_back(std::move(entry));
  }
  return change;
}

// The listener's own entry, or one at its address that no other listener has a claim to.
const Ports::Entry* Ports::FindPredecessor(const Snapshot& snapshot,
                                           const Snapshot::Listener& listener,
                                           const Change& change) const {
  const auto own = std::ranges::find(entries_, listener.identity, &Entry::listener);
  if (own != entries_.end()) return &*own;
  const bool any_port = listener.address.unix_path.empty() && listener.address.port == 0;
  for (const Entry& entry : entries_) {
    const std::string& wanted = listener.identity->address;
    if (any_port ||
        (entry.listener->address != wanted && entry.listener->bound.ToString() != wanted))
      continue;
    const bool stays =
        std::ranges::count(snapshot.listeners, entry.listener, &Snapshot::Listener::identity) > 0;
    const bool taken = entry.id != 0 && std::ranges::count(change, entry.id, &Entry::id) > 0;
    if (!stays && !taken) return &entry;
  }
  return nullptr;
}

void Ports::Commit(Change change, Workers& workers) {
  std::vector<Workers::Port> open;
  for (Entry& entry : change) {
    if (entry.id == 0) continue;
    if (entry.new_socket) {
      Log(Severity::kInfo, "listening",
          {{"listener", entry.listener->name}, {"address", entry.listener->bound.ToString()}});
    }
    open.push_back({entry.id, entry.listener, std::exchange(entry.new_socket, std::nullopt)});
  }
  entries_ = std::move(change);
  workers.SetPorts(std::move(open));
}

void Ports::CloseUnless(IsOpen is_open, Workers& workers) {
  Change change = std::move(entries_);
  for (Entry& entry : change) {
    if (!is_open(*entry.listener)) entry.id = 0;
  }
  Commit(std::move(change), workers);
}

}  // namespace outrider::server
