#pragma once

#include <cstdint>
#include <memory>

#include "proxy/event/timer.h"
#include "proxy/http/client_connection.h"
#include "proxy/http1/reuse_record.h"
#include "proxy/net/transport.h"

namespace outrider::http1 {

// Carries requests to an application, one after another.
class ClientConnection final : public outrider::ClientConnection, private Transport::Handler {
 public:
  // Whose requests it carries after the first.
  enum class Reuse : uint8_t {
    kShared,
    kPrivate,          // One client's, for as long as that client stays.
    kWhileChallenged,  // The same, but only until a response is something other than a challenge.
  };

  // Another sidecar serves it in `ServerConnection::Manner::kRelayed`.
  enum class Peer : bool { kApplication, kSidecar };

  // Becomes the handler of `transport`, which is open. It, `owner` and `record` outlive this.
  ClientConnection(Transport& transport, Owner& owner, ReuseRecord& record, Reuse reuse, Peer peer);
  ~ClientConnection() override;

  bool CanOpenStream() const override;
  size_t capacity() const override { return 1; }
  bool MayBeStale() const override { return served_ > 0; }
  bool sending() const override {
    return (state_ == State::kDelivering || overtaken_) && !transport_.IsDelivered();
  }
  bool in_use() const override { return state_ == State::kBusy || sending(); }
  void Retire() override;
  Stream& OpenStream(Stream::Handler& handler) override;
  void OnOptionsChanged() override;

 private:
  class Call;

  enum class State : uint8_t {
    kIdle,
    kBusy,
    kWatched,     // See ReuseRecord.
    kDelivering,  // The request has been answered, but the application has yet to take all of it.
    kAwaitingClose,
  };

  size_t InputWanted() override;
  uint64_t PromisedInput() override;
  uint64_t PipeableInput() override;
  bool AwaitsHead() override;
  void OnInput() override;
  void OnWritable() override;
  void OnClosed() override;

  void OnPeerClosed();
  void OnCallClosed();
  void Deliver();
  Duration IdleTimeout() const;
  void Enter(State state);
  void OnTimeout();

  Transport& transport_;
  Owner& owner_;
  ReuseRecord& record_;
  std::unique_ptr<Call> call_;
  Timer timer_;
  MonotonicTime idle_since_;
  Duration announced_idle_limit_ = Duration::max();
  uint64_t served_ = 0;
  const Reuse reuse_;
  const Peer peer_;
  State state_ = State::kIdle;
  bool overtaken_ = false;  // The last answer came before the application had all of its request.
  bool retiring_ = false;
};

}  // namespace outrider::http1
