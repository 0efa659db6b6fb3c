#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/config/confinement.h"
#include "proxy/discovery/endpoint.h"
#include "proxy/event/loop.h"
#include "proxy/event/time.h"

namespace outrider::discovery {

// One of an upstream's URLs, as a source of endpoints: a fixed address gives one, and a DNS name
// one for each of its addresses. All threads share it, for as long as the upstream has the URL.
class Source : public std::enable_shared_from_this<Source> {
 public:
  Source(Destination destination, size_t workers, std::optional<Confinement> confinement = {});

  const Destination& destination() const { return destination_; }
  size_t workers() const { return workers_; }

  // Present if a fleet policy gave the URL. It filters every address that the name resolves to.
  const std::optional<Confinement>& confinement() const { return confinement_; }

  // False for an IP address, a Unix socket and localhost (RFC 6761 §6.3).
  bool follows_dns() const { return follows_dns_; }

  // Asks for the name to be looked up soon, whatever its TTL, because its addresses may have
  // changed. Any thread may call, and it takes no lock.
  void RequestLookUp();

  // The rest is for the thread that makes the look-ups.

  // Has `loop` call `on_request` after a `RequestLookUp`, at most once between two look-ups. Null
  // ends that. `loop` must outlast every caller of `RequestLookUp`.
  void WatchRequests(Loop& loop, std::function<void()> on_request);
  // Call as a look-up begins. Returns whether one has been requested since the last began.
  bool TakeRequest() { return requested_.exchange(false); }

 private:
  const Destination destination_;
  const std::optional<Confinement> confinement_;
  const size_t workers_;
  const bool follows_dns_;
  std::atomic<bool> requested_ = false;
  std::atomic<Loop*> watchers_loop_ = nullptr;
  std::function<void()> on_request_;
};

// The endpoints that a source stood for at one moment.
struct Resolution {
  // Makes `endpoints` match `addresses`. An address that stays keeps its endpoint, and with that
  // its health and its pools. A new endpoint begins with `first_check`.
  void SetAddresses(const std::vector<Address>& addresses, Endpoint::Check first_check);

  bool awaits_lookup() const { return endpoints.empty() && error.empty(); }

  bool operator==(const Resolution&) const = default;

  std::shared_ptr<Source> source;
  std::vector<std::shared_ptr<Endpoint>> endpoints;
  std::string error;          // Why the last look-up failed, if it did.
  MonotonicTime fresh_as_of;  // When the look-up that gave this began.
};

}  // namespace outrider::discovery
