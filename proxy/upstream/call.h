#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "proxy/buffer/chain.h"
#include "proxy/http/stream.h"
#include "proxy/upstream/cluster.h"

namespace outrider::upstream {

// One request's way to an application. It finds a connection, holds the body meanwhile, and sends
// the request again where that is safe. Its methods mean what a `Stream`'s do.
class Call final : private Stream::Handler, private Pool::Waiter {
 public:
  class Handler : public Stream::Handler {
   public:
    // The head has been given to a connection, for the first time or again.
    virtual void OnDispatched() = 0;
  };

  // All of these outlive it. With `gather`, it first collects up to that many bytes of the body.
  Call(const Options& options, Cluster& cluster, Head& request, size_t gather, Handler& handler);
  ~Call() override;

  void Start(bool end);
  void SendData(Chain& from, size_t size, bool end);
  void SendTrailers(HeadPtr trailers);
  size_t Credit();
  uint64_t PipeableRequest() const {
    return stream_ != nullptr && !whole_ ? stream_->Pipeable() : 0;
  }
  size_t held() const override { return body_.size() + (stream_ != nullptr ? stream_->held() : 0); }
  void Resume();
  void Close(uint32_t reset_code);

  // After a 101, in place of `Close`: gives up the stream, for a tunnel.
  Stream& Release() { return *std::exchange(stream_, nullptr); }

 private:
  Pool& pool() {
    Pool& pool = *cluster_.pools[position_ % cluster_.pools.size()];
    return needs_http1_ ? pool.Http1Only() : pool;
  }
  void Dispatch(bool fresh);
  void Send(ClientConnection& connection);
  void ForgetBody();
  bool MayRepeat(const Failure& failure) const;

  void OnConnection(ClientConnection& connection) override;
  void OnConnectFailed(const Failure& failure) override;

  size_t Wanted() override { return handler_.Wanted(); }
  uint64_t Pipeable() const override { return handler_.Pipeable(); }
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override { handler_.OnData(from, size, end); }
  void OnTrailers(HeadPtr trailers) override { handler_.OnTrailers(std::move(trailers)); }
  void OnCredit() override { handler_.OnCredit(); }
  void OnFailure(const Failure& failure) override;

  const Options& options_;
  Cluster& cluster_;
  Head& request_;
  Handler& handler_;
  Stream* stream_ = nullptr;
  Chain body_;  // All of it so far, while `whole_`.
  HeadPtr trailers_;
  size_t gather_;  // Zero once dispatched.
  size_t position_;
  size_t refusals_ = 0;
  uint8_t repeats_ = 0;
  bool has_body_ = false;
  bool ended_ = false;
  bool whole_ = true;
  bool needs_http1_ = false;
};

}  // namespace outrider::upstream
