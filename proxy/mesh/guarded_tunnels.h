// Tunnels to the application in which a client could otherwise send it requests that the sidecar
// has not seen, and so claim to be anybody.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proxy/http2/claim_watch.h"
#include "proxy/mesh/claim_scan.h"
#include "proxy/mesh/sniffer.h"
#include "proxy/tunnel/tunnel.h"

namespace outrider::mesh {

// For a connection that was not taken for HTTP. It is cut if it turns out to be, or if its client
// claims an identity in a way that a lenient server would heed.
class SniffedTunnel final : public Tunnel {
 public:
  using Tunnel::Tunnel;

 private:
  uint64_t PipeableFrom(Side side) const override;
  void OnDataFrom(Side side, Chain& from, size_t size, bool end) override;

  Sniffer sniffer_;
  ClaimScan scan_;
};

// For what follows `Upgrade: h2c`. It is cut if the client sends a field that only a proxy may.
class H2cTunnel final : public Tunnel {
 public:
  explicit H2cTunnel(Owner& owner);

 private:
  uint64_t PipeableFrom(Side side) const override;
  size_t HeldFrom(Side side) const override;
  void OnDataFrom(Side side, Chain& from, size_t size, bool end) override;

  http2::ClaimWatch watch_;
};

}  // namespace outrider::mesh
