#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/buffer/chain.h"
#include "proxy/http/stream.h"
#include "proxy/upstream/affinity.h"
#include "proxy/upstream/cluster.h"

namespace outrider::upstream {

// One request's way to an application, as a stream. It picks an endpoint, finds a connection, holds
// the body meanwhile, and tries again where that is safe.
class Call final : public Stream, private Stream::Handler, private Pool::Waiter {
 public:
  class Handler : public Stream::Handler {
   public:
    // The head is about to be given to a connection, for the first time or again.
    virtual void OnDispatching(const Endpoint& endpoint, bool http2) = 0;
    // It has been.
    virtual void OnDispatched() = 0;
  };

  // All of these outlive it. With `gather`, it first collects up to that many bytes of the body.
  Call(Cluster& cluster, const RetryPolicy& retry, Head& request, size_t gather, Handler& handler);
  ~Call() override {
    ForgetBody();
    Leave();
  }

  // Before `SendHead`: has it use connections of the client's own. `affinity` outlives its tries.
  void KeepPrivate(Affinity& affinity) { affinity_ = &affinity; }

  // `head` is the one that it was made with.
  void SendHead(const Head& head, bool end) override;
  void SendData(Chain& from, size_t size, bool end) override;
  void SendTrailers(const Head& trailers) override;
  bool SendHalfClose() override;
  bool HasUnsent() const override { return stream_ == nullptr || stream_->HasUnsent(); }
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
  enum class Wait : uint8_t {
    kRefusal,
    kAddresses,     // Of an upstream that has none.
    kNewAddresses,  // After all that it had have failed to connect.
    kBackOff,
    kConnection,
    kResponse,
  };

  // A copy that owns its detail.
  struct KeptFailure : Failure {
    explicit KeptFailure(const Failure& lent) : Failure(lent), text(lent.detail) { detail = text; }
    KeptFailure(const KeptFailure&) = delete;

    const std::string text;
  };

  MonotonicTime now() const { return cluster_.io().loop.now(); }
  void Await(Wait wait, MonotonicTime deadline);
  void Dispatch();
  void DispatchTo(Cluster::Member& member);
  bool AwaitsLookUp();
  Pool& ChoosePool(bool http1);
  void Acquire(bool http1);
  void AwaitConnection();
  void Send(ClientConnection& connection);
  void OnRequestEnded();
  void Abandon();
  void Leave();
  void KeepOrForgetBody(size_t size);
  void ForgetBody();
  void OnTimeout();

  // These count an answer for or against its endpoint.
  void JudgeStatus(uint16_t status);
  void JudgeGrpcStatus(uint8_t status);
  void Acquit(bool succeeded);
  void Blame(const Failure& failure);
  void AwaitNewAddresses();
  bool ChangeVersion(const Failure& failure);
  bool RetryAfter(const Head& response, bool end);
  bool MayRepeat() const;
  bool FailOver(const Failure& failure, bool same_will_do);
  bool Retry(std::string_view cause, std::optional<Duration> wait = std::nullopt);
  void OfferCredit();

  void OnConnection(ClientConnection& connection) override;
  void OnConnectFailed(const Failure& failure) override;

  size_t Wanted() override { return handler_.Wanted(); }
  uint64_t Pipeable() const override { return handler_.Pipeable(); }
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override;
  void OnTrailers(HeadPtr trailers) override;
  void OnCredit() override { handler_.OnCredit(); }
  void OnFailure(const Failure& failure) override;

  Cluster& cluster_;
  const RetryPolicy& retry_;
  Head& request_;
  Handler& handler_;
  Cluster::Member* member_ = nullptr;  // It counts among that one's active requests.
  Pool* pool_ = nullptr;               // One of that one's.
  Affinity* affinity_ = nullptr;
  std::shared_ptr<Pool> private_pool_;  // Keeps `pool_`, if it is of that kind.
  Stream* stream_ = nullptr;
  Chain body_;        // All of it so far, while `whole_`.
  int64_t loan_ = 0;  // From the BufferLender, for `body_`.
  HeadPtr trailers_;
  std::vector<FailedTry> failed_tries_;
  Timer timer_;
  MonotonicTime since_;  // When it began, and then when it was last sent.
  MonotonicTime try_deadline_ = kNever;
  MonotonicTime connection_deadline_;
  MonotonicTime asked_dns_ = kNever;
  std::unique_ptr<const KeptFailure> connect_failure_;  // During kNewAddresses.
  Duration took_{};                                     // From sending the head to the answer's.
  size_t gather_;                                       // Zero once dispatched.
  Wait wait_ = Wait::kResponse;
  uint8_t retries_ = 0;   // Of a request that may have been processed.
  uint8_t refusals_ = 0;  // By an application, that said it had not been.
  bool has_body_ = false;
  bool ended_ = false;
  bool whole_ = true;
  bool answered_ = false;
  bool fresh_ = false;  // A stale connection has failed it, so it takes no other that may be.
  bool awaits_grpc_status_ = false;  // The answer has begun, and its trailers will say how it went.
  bool half_closed_ = false;         // The client has.
  bool half_close_sent_ = false;     // On `stream_`.
};

}  // namespace outrider::upstream
