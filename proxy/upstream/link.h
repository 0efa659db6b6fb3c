#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "proxy/event/list.h"
#include "proxy/http/client_connection.h"
#include "proxy/net/transport.h"
#include "proxy/upstream/pool.h"

namespace outrider::upstream {

// One of a pool's connections, from the dial to the close: it connects, runs any handshake, and
// then holds the transport and the protocol that was agreed.
class Link final : public ListNode<Link>,
                   public ListNode<AvailableTag>,
                   private Transport::Handler,
                   private ClientConnection::Owner {
 public:
  // Begins to connect to that one of the endpoint's addresses, after `attempt` others have failed.
  // It calls `pool` only from later tasks.
  Link(Pool& pool, size_t address, size_t attempt);

  // Once it has told the pool that it is available.
  ClientConnection& connection() { return *connection_; }

  bool sending() const { return connection_ && connection_->sending(); }
  bool in_use() const { return connection_ && connection_->in_use(); }

  void OnOptionsChanged();

 private:
  void Connect();
  void OnTimeout();
  void FailToConnect(int error);
  void FailDial(const Failure& failure);

  void OnOpen() override;
  void OnHandshakeFailed(const tls::Session::Fault& fault) override;
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override;

  void OnAvailable() override;
  void OnConnectionClosed() override;
  void OnSwitched(std::unique_ptr<ClientConnection> next) override;

  Pool& pool_;
  const MonotonicTime deadline_;
  std::optional<Transport> transport_;
  std::unique_ptr<ClientConnection> connection_;
  Timer timer_;
  metrics::Gauge* tunnels_ = nullptr;  // If it counts there.
  const uint16_t address_;
  const uint16_t attempt_;
  int16_t connect_error_ = 0;
  bool connected_ = false;
  bool dialing_ = true;
};

}  // namespace outrider::upstream
