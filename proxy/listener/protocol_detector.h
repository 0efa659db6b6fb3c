#pragma once

#include <cstddef>

#include "proxy/buffer/free_list.h"
#include "proxy/listener/opening.h"

namespace outrider::listener {

// The opening of a connection to an HTTP listener: it runs any TLS handshake, and tells the version
// by ALPN or by the first bytes.
class ProtocolDetector final : public Opening, public FreeListed<ProtocolDetector> {
 public:
  ProtocolDetector(Downstream& connection, IoContext& io);

  void Drain(DrainStage stage) override;
  void OnOptionsChanged() override { SetTimer(); }

 private:
  void OnOpen() override;
  void OnHandshakeFailed(const tls::Session::Fault& fault) override;
  size_t InputWanted() override { return Transport::kUnlimited; }
  void OnInput() override;
  void OnTimeout() override;

  void Speak(Protocol protocol);
  void Refuse(const Failure& failure);
  void SetTimer();

  const MonotonicTime accepted_;
  MonotonicTime first_byte_ = kNever;
  MonotonicTime silent_until_ = kNever;
};

}  // namespace outrider::listener
