#include "proxy/mesh/guarded_tunnels.h"

#include <string_view>

#include "proxy/log/log.h"

namespace outrider::mesh {
namespace {

void CutForCause(Tunnel& tunnel, Chain& from, size_t size, std::string_view cause) {
  LogThrottled(Severity::kWarning, "a connection was cut", {{"cause", cause}});
  from.Drop(size);
  tunnel.Cut(Failure::BadRequest(cause));
}

}  // namespace

uint64_t SniffedTunnel::PipeableFrom(Side side) const {
  return side == Side::kDownstream && !sniffer_.decided() ? 0 : Tunnel::PipeableFrom(side);
}

void SniffedTunnel::OnDataFrom(Side side, Chain& from, size_t size, bool end) {
  if (side == Side::kDownstream && !sniffer_.decided()) {
    sniffer_.Feed(from, size);
    if (sniffer_.decided() && sniffer_.verdict() != Sniffer::Verdict::kOther) {
      return CutForCause(*this, from, size, "its request line came too slowly to be read as HTTP");
    }
  }
  Tunnel::OnDataFrom(side, from, size, end);
}

H2cTunnel::H2cTunnel(Owner& owner)
    : Tunnel(owner), watch_(owner.transport().io().options.http.max_header_bytes) {}

uint64_t H2cTunnel::PipeableFrom(Side side) const {
  return side == Side::kDownstream ? 0 : Tunnel::PipeableFrom(side);
}

size_t H2cTunnel::HeldFrom(Side side) const {
  return Tunnel::HeldFrom(side) + (side == Side::kDownstream ? watch_.held() : 0);
}

void H2cTunnel::OnDataFrom(Side side, Chain& from, size_t size, bool end) {
  size_t left = side == Side::kDownstream ? size : 0;
  for (auto slice = from.begin(); left > 0; ++slice) {
    const std::string_view bytes = (*slice).substr(0, left);
    left -= bytes.size();
    if (!watch_.Feed(bytes)) {
      return CutForCause(*this, from, size,
                         "after Upgrade: h2c, its client sent X-Forwarded-For, "
                         "X-Forwarded-Client-Cert or fields that cannot be read");
    }
  }
  Tunnel::OnDataFrom(side, from, size, end);
}

}  // namespace outrider::mesh
