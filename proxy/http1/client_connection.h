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
  // Becomes the handler of `transport`, which is open. All three outlive it.
  ClientConnection(Transport& transport, Owner& owner, ReuseRecord& record);
  ~ClientConnection() override;

  bool CanOpenStream() const override;
  size_t capacity() const override { return 1; }
  bool MayBeStale() const override { return served_ > 0; }
  bool sending() const override { return transport_.backlog() > 0; }
  bool in_use() const override { return state_ == State::kBusy || sending(); }
  Stream& OpenStream(Stream::Handler& handler) override;
  void OnOptionsChanged() override;

 private:
  class Call;

  enum class State : uint8_t {
    kIdle,
    kBusy,
    kWatched,  // See ReuseRecord.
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
  State state_ = State::kIdle;
};

}  // namespace outrider::http1
