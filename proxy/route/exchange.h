#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "metrics/cells.h"
#include "proxy/buffer/free_list.h"
#include "proxy/files/cache.h"
#include "proxy/files/response.h"
#include "proxy/http/stream.h"
#include "proxy/log/access_log.h"
#include "proxy/net/address.h"
#include "proxy/net/transport.h"
#include "proxy/route/route_table.h"
#include "proxy/upstream/call.h"
#include "proxy/upstream/grpc.h"
#include "proxy/websocket/negotiation.h"
#include "proxy/websocket/stats.h"

namespace outrider {

// What the exchanges of one worker share. It outlives them.
struct ExchangeContext {
  IoContext& io;
  AccessLog& access_log;
  size_t access_log_queue;
  std::array<metrics::Counter, kErrorTypeNames.size()> local_replies;
  websocket::Stats websockets;
  files::Cache file_cache{io.loop};
  bool awaits_policies = false;  // A controller has yet to send them, so every caller is refused.
};

// One request from start to end: routes it, joins the client's stream to the application's, keeps
// their deadlines, and answers itself when either fails. It never asks which version carries them.
// What happens before the request goes on is in exchange_start.cc.
class Exchange final : public Stream::Handler,
                       public FreeListed<Exchange>,
                       public ListNode<Exchange> {
 public:
  // The connection that a request came on.
  class Client {
   public:
    virtual const PeerAddress& peer() const = 0;
    virtual Transport& transport() = 0;
    // Its own connections to applications. Null if it has none, and `create` is false.
    virtual upstream::Affinity* affinity(bool create) = 0;
    // The last call is one of these. The second sends `response`, a 101, and takes both streams.
    virtual void OnExchangeEnded() = 0;
    virtual void OpenTunnel(std::optional<websocket::DeflateTerms> offer, Head& response,
                            Stream& client, Stream& application, const RouteStats& route) = 0;

   protected:
    ~Client() = default;
  };

  Exchange(ExchangeContext& context, std::shared_ptr<const RouteTable> routes, Client& client,
           Stream& stream);

  // In place of a head, on a TCP listener: finds an endpoint, and opens a tunnel to it. `local` is
  // the address that the client connected to.
  void ConnectTcp(const Address& local);

  // Fails the request if `routes`, a later table, would not have let its client in.
  void RecheckCaller(const RouteTable& routes);

  // The request.
  size_t Wanted() override { return responder_ != nullptr ? responder_->Credit() : 0; }
  uint64_t Pipeable() const override { return responder_ != nullptr ? responder_->Pipeable() : 0; }
  size_t held() const override {
    return (request_ ? request_->stored_size() : 0) + (call_ ? call_->held() : 0);
  }
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override;
  void OnTrailers(HeadPtr trailers) override;
  void OnHalfClose() override;
  bool HasPassedOn() const override { return !call_ || !call_->HasUnsent(); }
  void OnCredit() override;
  void OnFailure(const Failure& failure) override;

 private:
  class ResponseHandler final : public upstream::Call::Handler {
   public:
    explicit ResponseHandler(Exchange& exchange) : exchange_(exchange) {}

    void OnDispatching(const upstream::Endpoint& to, bool http2) override {
      exchange_.AddressTo(to, http2);
    }
    void OnDispatched() override;
    size_t Wanted() override { return exchange_.stream_.Credit(); }
    uint64_t Pipeable() const override { return exchange_.stream_.Pipeable(); }
    bool TakesFileRanges() const override { return exchange_.stream_.TakesFileRanges(); }
    void OnHead(HeadPtr head, bool end) override { exchange_.OnResponseHead(*head, end); }
    void OnData(Chain& from, size_t size, bool end) override;
    void OnTrailers(HeadPtr trailers) override;
    void OnCredit() override;
    void OnFailure(const Failure& failure) override { exchange_.OnFailure(failure); }

   private:
    Exchange& exchange_;
  };

  // What the timer waits for, apart from `deadline_`.
  enum class Wait : uint8_t {
    kNothing,
    kResponse,      // To a whole request.
    kApplication,   // To answer, or to let the request go on.
    kRequestBody,   // Of a declared length, or after the response.
    kResponseBody,  // Of a declared length.
  };

  const Options& options() const { return context_.io.options; }
  Loop& loop() const { return context_.io.loop; }

  std::optional<Failure> AdmitCaller() const;
  std::optional<Failure> Admit();
  void Redirect();
  void Reply(Head& head, std::string_view body);
  void ServeFile();
  void AnswerAsLastHop();
  void Forward();
  void InviteBody();
  void AddressTo(const upstream::Endpoint& endpoint, bool http2);

  std::optional<Failure> CheckBodySize(uint64_t size) const;
  void OnResponseHead(Head& head, bool end);
  void Switch(Head& response);
  void OnHeadSent();
  void OnProgress();
  void Await(Wait wait, Duration limit);
  void OnTimeout();
  std::string DescribeTries() const;
  void Finish(const Failure* failure);
  bool HasFailed(const Failure* failure) const;
  void Record(const Failure* failure);

  ExchangeContext& context_;
  std::shared_ptr<const RouteTable> routes_;
  Client& client_;
  Stream& stream_;
  const Route* route_ = nullptr;
  HeadPtr request_;
  Head::Span authority_;  // Both as they came.
  Head::Span target_;
  ResponseHandler response_handler_{*this};
  std::optional<upstream::Call> call_;
  std::unique_ptr<files::Response> file_;
  Stream* responder_ = nullptr;  // One of those two, once the request has gone on.

  Timer timer_;
  Task head_sent_task_{TaskName::kHeadSent, Callback::To<&Exchange::OnHeadSent>(this)};
  MonotonicTime began_;
  MonotonicTime deadline_ = kNever;  // For the whole exchange.
  MonotonicTime head_arrived_;       // Of the head that is passing through.
  MonotonicTime request_sent_;
  Duration delay_{};

  uint64_t request_bytes_ = 0;
  uint64_t response_bytes_ = 0;
  uint32_t interim_bytes_ = 0;
  uint16_t status_ = 0;  // Of the final response, once it has begun.
  Wait wait_ = Wait::kNothing;
  uint8_t grpc_status_ = kGrpcUnknown;
  std::optional<websocket::DeflateTerms> deflate_offer_;
  bool tcp_ = false;
  bool grpc_ = false;
  bool deadline_is_clients_ = false;
  bool takes_endpoints_host_ = false;
  bool awaits_continue_ = false;
  bool request_ended_ = false;
  bool response_ended_ = false;
  bool response_sized_ = false;
  bool timing_response_ = false;
};

}  // namespace outrider
