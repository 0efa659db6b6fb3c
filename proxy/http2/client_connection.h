#pragma once

#include <cstddef>
#include <cstdint>

#include "proxy/event/timer.h"
#include "proxy/http/client_connection.h"
#include "proxy/http2/connection.h"

namespace outrider::http2 {

// Carries requests to an application, many at once. It opens none before the application's
// SETTINGS has come, so that none is refused for exceeding a limit that we did not know.
class ClientConnection final : public outrider::ClientConnection, private Connection {
 public:
  // `transport` is open. Both outlive it.
  ClientConnection(Transport& transport, Owner& owner);

  bool CanOpenStream() const override;
  size_t capacity() const override;
  bool MayBeStale() const override { return false; }
  bool sending() const override;
  bool in_use() const override { return !streams_.empty() || sending(); }
  bool multiplexed() const override { return true; }
  // Not a PING, since a gRPC server closes a connection on which those come too often.
  void Probe() override { RequestAcknowledgement(); }
  void Retire() override;
  bool CanUpgrade(const Head& request) const override;
  outrider::Stream& OpenStream(outrider::Stream::Handler& handler) override;
  void OnOptionsChanged() override;

 private:
  Stream* OnStreamBegun(uint32_t /*id*/) override { return nullptr; }
  void OnGoaway(uint32_t last_stream, ErrorCode code) override;
  void OnFlood(const Error& reason) override;
  void OnInputRead() override;
  void OnStreamRemoved() override;
  void OnReset(bool sent, ErrorCode code) override;
  Failure LossOf(const Stream& stream) const override;
  void OnEnded() override;

  uint32_t recent_resets() const { return now() < reset_period_end_ ? resets_ : 0; }
  void Review();
  void CloseIfIdle();

  Owner& owner_;
  Timer idle_timer_;
  MonotonicTime idle_since_;
  MonotonicTime reset_period_end_;
  uint32_t resets_ = 0;
  bool has_served_ = false;
  bool retiring_ = false;  // It takes no more streams, and closes after its last.
};

}  // namespace outrider::http2
