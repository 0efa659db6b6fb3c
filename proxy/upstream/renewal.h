#pragma once

#include <functional>
#include <optional>

#include "proxy/discovery/endpoint.h"
#include "proxy/event/timer.h"
#include "proxy/net/transport.h"

namespace outrider::upstream {

// One handshake with another sidecar, for the sake of the connections that are already open to it.
// Both ends rest their trust in those on the certificates that it shows, so that a connection to a
// database, say, is not cut when the ones that it began with expire.
class Renewal final : private Transport::Handler {
 public:
  using OnProof = std::function<void(const tls::Proof&)>;

  // `endpoint` outlives it. `on_proof` is called from a later task, unless the handshake fails.
  Renewal(IoContext& io, const discovery::Endpoint& endpoint, Duration timeout, OnProof on_proof);

  bool over() const { return over_; }

 private:
  void OnOpen() override;
  void OnHandshakeFailed(const tls::Session::Fault& fault) override;
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override { over_ = true; }

  void GiveUp() { transport_->Reset(); }

  const discovery::Endpoint& endpoint_;
  const OnProof on_proof_;
  std::optional<Transport> transport_;
  Timer timer_;
  bool over_ = false;
};

}  // namespace outrider::upstream
