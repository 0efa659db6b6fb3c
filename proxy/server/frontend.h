#pragma once

#include <cstdint>
#include <memory>

#include "proxy/event/list.h"
#include "proxy/route/exchange.h"
#include "proxy/server/downstream.h"
#include "proxy/server/occupancy.h"
#include "proxy/server/snapshot.h"

namespace outrider {

// One worker's share of one listener: its connections there, and how new requests are routed.
class Frontend {
 public:
  Frontend(ExchangeContext& context, std::shared_ptr<ListenerIdentity> identity,
           Occupancy& occupancy)
      : context_(context), identity_(std::move(identity)), occupancy_(occupancy) {}
  ~Frontend();

  // For later requests and handshakes. Requests and tunnels whose client may no longer call end.
  void Configure(std::shared_ptr<const RouteTable> routes,
                 std::shared_ptr<tls::ServerCredentials> tls);

  Downstream& Add(Fd fd, const PeerAddress& peer, uint64_t id);
  void Remove(Downstream& connection);

  // The listener is gone from the config: its connections close gently.
  void Withdraw();
  bool withdrawn() const { return withdrawn_; }

  List<Downstream>& connections() { return connections_; }
  // Each leaves the list as it ends.
  List<Exchange>& exchanges() { return exchanges_; }
  const ListenerIdentity& identity() const { return *identity_; }
  Occupancy& occupancy() const { return occupancy_; }
  IoContext& io() const { return context_.io; }
  ExchangeContext& exchange_context() const { return context_; }
  const std::shared_ptr<const RouteTable>& routes() const { return routes_; }
  const tls::ServerCredentials* tls() const { return tls_.get(); }

 private:
  ExchangeContext& context_;
  std::shared_ptr<ListenerIdentity> identity_;
  Occupancy& occupancy_;
  std::shared_ptr<const RouteTable> routes_;
  std::shared_ptr<tls::ServerCredentials> tls_;
  List<Downstream> connections_;  // Owned.
  List<Exchange> exchanges_;
  bool withdrawn_ = false;
};

}  // namespace outrider
