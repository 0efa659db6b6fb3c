#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proxy/config/confinement.h"
#include "proxy/discovery/endpoint.h"

namespace outrider::upstream {

// The endpoints that one of an upstream's URLs stands for now. All threads share it, and it passes
// from snapshot to snapshot while the URL stays.
class Origin {
 public:
  struct State {
    std::vector<std::shared_ptr<Endpoint>> endpoints;
    std::string error;  // Why the last look-up failed, if it did.

    bool awaits_lookup() const { return endpoints.empty() && error.empty(); }
  };

  Origin(Destination destination, size_t workers, std::optional<Confinement> confinement = {});

  // Rises when any origin's endpoints change, so that a worker can tell without a lock.
  static uint64_t changes() { return changes_.load(std::memory_order_acquire); }

  const Destination& destination() const { return destination_; }

  // Present if a policy gave the URL. Every answer about its name must pass through it.
  const std::optional<Confinement>& confinement() const { return confinement_; }

  // False for an IP address, a Unix socket and localhost (RFC 6761 §6.3).
  bool follows_dns() const { return follows_dns_; }

  State state() const;

  // An address that stays keeps its endpoint. A new one begins with `check`. One thread at a time.
  void Update(const std::vector<Address>& addresses, Endpoint::Check check, std::string error = "");

  // Has the name looked up soon, whatever its TTL, because its addresses may have changed.
  void AskAgain();
  // When the last look-up that has ended began.
  MonotonicTime fresh_as_of() const { return fresh_as_of_; }

  // These three are for whoever makes the look-ups. `on_asked` is called on the asking thread, once
  // between two look-ups, and must not call back.
  void WatchAsks(std::function<void()> on_asked);
  void OnLookUpBegun() { asked_ = false; }
  void OnLookUpEnded(MonotonicTime began) { fresh_as_of_ = began; }

 private:
  static inline std::atomic<uint64_t> changes_ = 0;

  const Destination destination_;
  const std::optional<Confinement> confinement_;
  const size_t workers_;
  const bool follows_dns_;
  std::atomic<bool> asked_ = false;
  std::atomic<MonotonicTime> fresh_as_of_ = MonotonicTime();
  mutable std::mutex mutex_;
  State state_;
  std::function<void()> on_asked_;
};

}  // namespace outrider::upstream
