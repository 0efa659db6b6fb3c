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

// Whether `check` is true of each slice of the first `size` bytes, which are in memory.
template <typename Check>
bool AllSlices(const Chain& chain, size_t size, Check check) {
  for (auto slice = chain.begin(); size > 0; ++slice) {
    const std::string_view bytes = (*slice).substr(0, size);
    size -= bytes.size();
    if (!check(bytes)) return false;
  }
  return true;
}

}  // namespace

uint64_t SniffedTunnel::PipeableFrom(Side side) const {
  const bool looks =
      side == Side::kDownstream ? !sniffer_.decided() || !scan_.done() : scan_.awaits_server();
  return looks ? 0 : Tunnel::PipeableFrom(side);
}

void SniffedTunnel::OnDataFrom(Side side, Chain& from, size_t size, bool end) {
  if (side == Side::kUpstream) {
    if (size > 0 && scan_.awaits_server()) scan_.FromServer(from.front());
    return Tunnel::OnDataFrom(side, from, size, end);
  }
  const auto is_no_request = [this](std::string_view bytes) {
    sniffer_.Feed(bytes);
    return !sniffer_.decided() || sniffer_.verdict() == Sniffer::Verdict::kOther;
  };
  if (!sniffer_.decided() && !AllSlices(from, size, is_no_request)) {
    return CutForCause(*this, from, size, "it was not taken for HTTP, and then carried a request");
  }
  const auto passes = [this](std::string_view bytes) { return scan_.FromClient(bytes); };
  if (!scan_.done() && !AllSlices(from, size, passes)) {
    return CutForCause(*this, from, size, "its client sent X-Forwarded-Client-Cert outside HTTP");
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
  const auto passes = [this](std::string_view bytes) { return watch_.Feed(bytes); };
  if (side == Side::kDownstream && !AllSlices(from, size, passes)) {
    return CutForCause(*this, from, size,
                       "after Upgrade: h2c, its client sent X-Forwarded-For, "
                       "X-Forwarded-Client-Cert or fields that cannot be read");
  }
  Tunnel::OnDataFrom(side, from, size, end);
}

}  // namespace outrider::mesh
