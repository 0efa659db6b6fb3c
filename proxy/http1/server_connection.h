#pragma once

#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>

#include "proxy/event/timer.h"
#include "proxy/http/server_connection.h"
#include "proxy/net/transport.h"

namespace outrider::http1 {

// Serves a client's HTTP/1 requests, one after another.
class ServerConnection final : public outrider::ServerConnection, private Transport::Handler {
 public:
  // How its requests are read.
  enum class Manner : uint8_t {
    kProxy,
    kVerbatim,  // See `Head::Control::verbatim`.
    // The same, from another sidecar. What a request says of its connection is meant for the
    // application, so this one persists and speaks HTTP/1.1 regardless.
    kRelayed,
  };

  class Host : public outrider::ServerConnection::Host {
   public:
    // A request without a body asks for `Upgrade: h2c`, with these HTTP2-Settings. A host that
    // agrees takes `request` and the transport, retires this connection, and returns true.
    virtual bool UpgradeToHttp2(HeadPtr& request, std::string_view settings) = 0;
    // After a 101, and so only for a host whose handlers send one: the transport has passed to
    // `next`, and the host retires this connection.
    virtual void OnSwitched(std::unique_ptr<outrider::ServerConnection> /*next*/) { std::abort(); }

   protected:
    ~Host() = default;
  };

  // Becomes the handler of `transport`, which outlives it, and reads what that already holds.
  ServerConnection(Transport& transport, Host& host, Manner manner = Manner::kProxy);
  ~ServerConnection() override;

  // Answers with `failure` in place of a first request, and closes.
  void Refuse(const Failure& failure);

  void Drain(DrainStage stage) override;
  std::optional<Duration> TimeAllowed(DrainStage stage) const override;
  void Cut() override;
  void VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const override;
  void Shed(uint32_t stream) override;
  void OnOptionsChanged() override;
  size_t open_requests() const override;
  bool MayHaveRequest() const override { return transport_.has_news(); }

 private:
  class Request;

  size_t InputWanted() override;
  uint64_t PromisedInput() override;
  uint64_t PipeableInput() override;
  bool AwaitsHead() override;
  void OnInput() override;
  void OnWritable() override;
  void OnClosed() override;

  bool MayBeginRequest() const;
  bool IsHalfClosed() const;
  void OnRequestClosed();
  void EndRequest();
  void WaitForRequest();
  void OnTimeout();
  void SetTimeout(Duration timeout);

  Transport& transport_;
  Host& host_;
  std::unique_ptr<Request> request_;  // From its first byte until both messages are over.
  Timer timer_;
  MonotonicTime idle_since_;
  const Manner manner_;
  DrainStage drain_stage_ = DrainStage::kNone;
};

}  // namespace outrider::http1
