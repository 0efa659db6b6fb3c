#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/buffer/chain.h"
#include "proxy/http/stream.h"
#include "proxy/upstream/cluster.h"

namespace outrider::upstream {

// One request's way to an application, as a stream. It picks an endpoint, finds a connection, holds
// the body meanwhile, and tries again where that is safe.
class Call final : public Stream, private Stream::Handler, private Pool::Waiter {
 public:
  class Handler : public Stream::Handler {
   public:
    // The head is about to be given to a connection, for the first time or again.
    virtual void OnDispatching(const Endpoint& endpoint) = 0;
    // It has been.
    virtual void OnDispatched() = 0;
  };

  // All of these outlive it. With `gather`, it first collects up to that many bytes of the body.
  Call(Cluster& cluster, const RetryPolicy& retry, Head& request, size_t gather, Handler& handler);
  ~Call() override { Leave(); }

  // `head` is the one that it was made with.
  void SendHead(const Head& head, bool end) override;
  void SendData(Chain& from, size_t size, bool end) override;
  void SendTrailers(const Head& trailers) override;
  size_t Credit() override;
  bool TakesPiped() const override {
    return stream_ != nullptr && !whole_ && stream_->TakesPiped();
  }
  size_t held() const override { return body_.size() + (stream_ != nullptr ? stream_->held() : 0); }
  void Resume() override;
  void Close(uint32_t reset_code) override;

  // In place of `Close`: gives up the connection's stream, for a tunnel.
  Stream& Release();

  // The caller has stopped waiting for an answer. That counts against an endpoint that owes one.
  void OnCallerTimeout(const Failure& failure);

  Cluster& cluster() const { return cluster_; }
  // The last that was picked, if any was. Until `Close`.
  std::string_view endpoint() const {
    return member_ != nullptr ? std::string_view(member_->endpoint.name) : "";
  }
  // Those before it.
  std::span<const FailedTry> failed_tries() const { return failed_tries_; }

 private:
  // What the timer is for.
  enum class Wait : uint8_t { kRefusal, kAddresses, kBackOff, kConnection, kResponse };

  MonotonicTime now() const { return cluster_.io().loop.now(); }
  Pool& pool() { return needs_http1_ ? member_->pool.Http1Only() : member_->pool; }
  void Await(Wait wait, MonotonicTime deadline);
  void Dispatch();
  void DispatchTo(Cluster::Member& member);
  void Acquire();
  void Send(ClientConnection& connection);
  void OnRequestEnded();
  void Abandon();
  void Leave();
  void ForgetBody();
  void OnTimeout();

  void Blame(const Failure& failure);
  bool MayRepeat() const;
  bool FailOver(const Failure& failure, bool same_will_do);
  bool Retry(std::string_view cause);
  void OfferCredit();

  void OnConnection(ClientConnection& connection) override;
  void OnConnectFailed(const Failure& failure) override;

  size_t Wanted() override { return handler_.Wanted(); }
  uint64_t Pipeable() const override { return handler_.Pipeable(); }
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override { handler_.OnData(from, size, end); }
  void OnTrailers(HeadPtr trailers) override { handler_.OnTrailers(std::move(trailers)); }
  void OnCredit() override { handler_.OnCredit(); }
  void OnFailure(const Failure& failure) override;

  Cluster& cluster_;
  const RetryPolicy& retry_;
  Head& request_;
  Handler& handler_;
  Cluster::Member* member_ = nullptr;  // It counts among that one's active requests.
  Stream* stream_ = nullptr;
  Chain body_;  // All of it so far, while `whole_`.
  HeadPtr trailers_;
  std::vector<FailedTry> failed_tries_;
  Timer timer_;
  MonotonicTime since_;  // When it began, and then when it was last sent.
  MonotonicTime try_deadline_ = kNever;
  size_t gather_;  // Zero once dispatched.
  Wait wait_ = Wait::kResponse;
  uint8_t retries_ = 0;   // Of a request that may have been processed.
  uint8_t refusals_ = 0;  // By an application, that said it had not been.
  bool has_body_ = false;
  bool ended_ = false;
  bool whole_ = true;
  bool answered_ = false;
  bool fresh_ = false;  // A stale connection has failed it, so it takes no other that may be.
  bool needs_http1_ = false;
};

}  // namespace outrider::upstream
