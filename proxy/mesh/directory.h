#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/config/ip.h"
#include "proxy/config/mesh.h"
#include "proxy/event/time.h"

namespace outrider::mesh {

// What the process knows about the addresses that its application dials. Workers say which ones
// they need, and the control plane fetches those and keeps them current. Thread-safe.
class Directory {
 public:
  // It follows no more addresses than this at once.
  static constexpr size_t kMaxAddresses = 20'000;

  // What has changed since the control plane last looked. No address is in both lists.
  struct Questions {
    std::vector<PeerAddress> asked;
    std::vector<PeerAddress> dropped;
  };

  // Is called, in order, with each answer that differs from the last. It must not call back.
  using Publish = std::function<void(const PeerAddress&, std::shared_ptr<const Destination>)>;

  explicit Directory(Publish publish) : publish_(std::move(publish)) {}

  // For the control plane.

  // A stream to a controller has opened, so every address that is followed is asked about anew.
  void OnConnected();
  void OnDisconnected();
  // Says whether the controller at the other end has itself stopped hearing of changes.
  void SetCutOff(bool is_cut_off);
  // Waits until there are any. Returns nothing if it is asked to stop.
  std::optional<Questions> AwaitQuestions(const std::stop_token& stop);
  // Only addresses in these networks can be Services or meshed pods, so no other is asked about.
  // Nor are those in `exempt`, whose calls must not depend on a controller.
  void SetNetworks(std::vector<Network> networks, std::vector<Ip> exempt);
  // The whole of what now stands behind `address`. It is ignored if nobody follows that any more.
  void Answer(const PeerAddress& address, Destination destination);

  // For the workers.

  bool Covers(const Ip& ip) const;
  // Begins to follow `address`, and sets `known` to the answer if there is one yet. Returns false
  // if it follows too many. Otherwise the caller must `Unfollow` it in the end.
  [[nodiscard]] bool Follow(const PeerAddress& address, std::shared_ptr<const Destination>& known);
  void Unfollow(const PeerAddress& address);

  size_t size() const;
  // For how long it may have missed changes. Zero while its controller hears of them.
  Duration staleness() const;

 private:
  struct Entry {
    size_t followers = 0;
    std::shared_ptr<const Destination> destination;
  };

  const Publish publish_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_questions_;
  std::vector<Network> networks_;
  std::vector<Ip> exempt_;
  std::map<PeerAddress, Entry> entries_;
  std::set<PeerAddress> asked_;
  std::set<PeerAddress> dropped_;
  bool is_connected_ = false;
  MonotonicTime stale_since_ = MonotonicClock::now();  // Or `kNever`.
};

}  // namespace outrider::mesh
