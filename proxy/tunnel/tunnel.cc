#include "proxy/tunnel/tunnel.h"

namespace outrider {

template <Side kSide>
size_t TunnelEnd<kSide>::Wanted() {
  return static_cast<Tunnel*>(this)->WantedFrom(kSide);
}

template <Side kSide>
uint64_t TunnelEnd<kSide>::Pipeable() const {
  return static_cast<const Tunnel*>(this)->PipeableFrom(kSide);
}

template <Side kSide>
size_t TunnelEnd<kSide>::held() const {
  return static_cast<const Tunnel*>(this)->HeldFrom(kSide);
}

template <Side kSide>
void TunnelEnd<kSide>::OnData(Chain& from, size_t size, bool end) {
  static_cast<Tunnel*>(this)->OnDataFrom(kSide, from, size, end);
}

template <Side kSide>
void TunnelEnd<kSide>::OnTrailers(HeadPtr /*trailers*/) {
  Chain nothing;
  OnData(nothing, 0, /*end=*/true);
}

template <Side kSide>
void TunnelEnd<kSide>::OnUrgent(char byte) {
  static_cast<Tunnel*>(this)->stream(Opposite(kSide)).SendUrgent(byte);
}

template <Side kSide>
void TunnelEnd<kSide>::OnCredit() {
  static_cast<Tunnel*>(this)->OnCreditFrom(kSide);
}

template <Side kSide>
void TunnelEnd<kSide>::OnFailure(const Failure& failure) {
  auto* tunnel = static_cast<Tunnel*>(this);
  if (failure.limit) tunnel->owner_.transport().CountHit(*failure.limit);
  tunnel->OnFailureFrom(kSide, failure);
}

template class TunnelEnd<Side::kDownstream>;
template class TunnelEnd<Side::kUpstream>;

void Tunnel::Join(Stream& client, Stream& application, Protocol protocol) {
  streams_ = {&client.Switch(static_cast<TunnelEnd<Side::kDownstream>&>(*this), protocol),
              &application.Switch(static_cast<TunnelEnd<Side::kUpstream>&>(*this), protocol)};
}

size_t Tunnel::WantedFrom(Side side) { return stream(Opposite(side)).Credit(); }

uint64_t Tunnel::PipeableFrom(Side side) const { return stream(Opposite(side)).Pipeable(); }

size_t Tunnel::HeldFrom(Side side) const { return stream(Opposite(side)).held(); }

void Tunnel::OnDataFrom(Side side, Chain& from, size_t size, bool end) {
  SendTo(Opposite(side), from, size, end);
  if (sent_end_to(Side::kDownstream) && sent_end_to(Side::kUpstream)) Close();
}

void Tunnel::OnCreditFrom(Side side) { stream(Opposite(side)).Resume(); }

// Both sides are reset, or what was cut would pass for whole.
void Tunnel::OnFailureFrom(Side /*side*/, const Failure& /*failure*/) {
  for (Stream* stream : streams_) stream->Close(kConnectError);
  owner_.OnTunnelClosed(*this);
}

void Tunnel::SendTo(Side side, Chain& from, size_t size, bool end) {
  if (sent_end_to(side)) return from.Drop(size);
  sent_end_[static_cast<size_t>(side)] = end;
  stream(side).SendData(from, size, end);
}

void Tunnel::SendEnd(Side side) {
  Chain nothing;
  SendTo(side, nothing, 0, /*end=*/true);
}

void Tunnel::Close() {
  for (const Side side : {Side::kDownstream, Side::kUpstream}) {
    SendEnd(side);
    stream(side).Close();
  }
  owner_.OnTunnelClosed(*this);
}

}  // namespace outrider
