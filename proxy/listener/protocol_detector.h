#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "proxy/buffer/free_list.h"
#include "proxy/event/timer.h"
#include "proxy/http/server_connection.h"
#include "proxy/net/transport.h"

namespace outrider::listener {

class Downstream;

// A client's connection until its protocol is known: it runs any TLS handshake, and tells the
// protocol by ALPN or by the first bytes. Then the `Downstream` puts another in its place.
class ProtocolDetector final : public ServerConnection,
                               public Transport::Handler,
                               public FreeListed<ProtocolDetector> {
 public:
  // `connection` is still being built, and will give this its transport's calls.
  ProtocolDetector(Downstream& connection, IoContext& io);

  void Drain(DrainStage stage) override;
  std::optional<Duration> TimeAllowed(DrainStage stage) const override;
  void Cut() override { transport().Close(); }
  void VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const override;
  void Shed(uint32_t stream) override;
  void OnOptionsChanged() override { SetTimer(); }
  size_t open_requests() const override { return 0; }
  bool MayHaveRequest() const override { return transport().has_news(); }

 private:
  void OnOpen() override;
  void OnHandshakeFailed(const tls::Session::Fault& fault) override;
  size_t InputWanted() override { return Transport::kUnlimited; }
  void OnInput() override;
  void OnClosed() override;

  Transport& transport() const;
  void Speak(Protocol protocol);
  void Refuse(const Failure& failure);
  void SetTimer();
  void OnTimeout();

  Downstream& connection_;
  IoContext& io_;
  Timer timer_;
  const MonotonicTime accepted_;
  MonotonicTime first_byte_ = kNever;
  MonotonicTime silent_until_ = kNever;
};

}  // namespace outrider::listener
