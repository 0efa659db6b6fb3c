#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "proxy/event/timer.h"
#include "proxy/http/server_connection.h"
#include "proxy/http2/connection.h"

namespace outrider::http2 {

// Serves a client's HTTP/2 streams.
class ServerConnection final : public outrider::ServerConnection, private Connection {
 public:
  // Reads what `transport` already holds, beginning with the client's preface.
  ServerConnection(Transport& transport, Host& host);

  // Answers `Upgrade: h2c` with 101, and takes `request` as stream 1 (RFC 7540 §3.2). If
  // `settings`, the HTTP2-Settings field, is not valid, it does nothing and returns null.
  static std::unique_ptr<ServerConnection> Upgrade(Transport& transport, Host& host,
                                                   HeadPtr& request, std::string_view settings);

  void Drain(DrainStage stage) override;
  std::optional<Duration> TimeAllowed(DrainStage stage) const override;
  void Cut() override;
  void VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const override;
  void Shed(uint32_t stream) override;
  void OnOptionsChanged() override;
  size_t open_requests() const override { return streams_.size(); }

 private:
  enum class State : uint8_t {
    kServing,
    kClosingInitiated,  // The first GOAWAY is out, and new streams are still served.
    kClosing,           // The connection ends with its last stream.
  };

  Stream* OnStreamBegun(uint32_t id) override;
  // It speaks of pushes, and we make none.
  void OnGoaway(uint32_t /*last_stream*/, ErrorCode /*code*/) override {}
  void OnFlood(const Error& reason) override { SendLastGoaway(reason); }
  void OnInputRead() override;
  void OnStreamRemoved() override;
  Failure LossOf(const Stream& stream) const override;
  void OnEnded() override;

  void OnClientFinished();
  void InitiateClose();
  void StopAccepting();
  void SendLastGoaway(const Error& reason);
  MonotonicTime HeadDeadline() const;
  MonotonicTime IdleDeadline() const;
  void SetTimer();
  void OnTimeout();

  Host& host_;
  Timer timer_;
  MonotonicTime idle_since_;
  MonotonicTime head_since_;  // Of the preface or field block that is incomplete.
  MonotonicTime second_goaway_at_ = kNever;
  uint32_t timed_block_ = 0;
  State state_ = State::kServing;
  bool client_finished_ = false;
};

}  // namespace outrider::http2
