#pragma once

#include <cstddef>

#include "proxy/listener/captured_opening.h"

namespace outrider::listener {

// The opening of a connection that the application has made. It finds out what stands behind the
// address. Only a call to a Service can be balanced, so any other is passed on as bytes.
class OutboundOpening final : public CapturedOpening, private mesh::Target::Waiter {
 public:
  explicit OutboundOpening(Downstream& connection) : CapturedOpening(connection) {}

  void Begin(const PeerAddress& original) override;

 private:
  size_t InputWanted() override { return waiting() ? 0 : CapturedOpening::InputWanted(); }
  void OnAnswer() override;
  void OnTimeout() override;
  void OnClosed() override;

  bool waiting() const { return Waiter::linked(); }

  PeerAddress original_;
};

}  // namespace outrider::listener
