#include "proxy/route/exchange.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "proxy/http/upgrade.h"
#include "proxy/route/access_entry.h"
#include "proxy/route/forwarding.h"
#include "proxy/route/local_reply.h"

namespace outrider {
namespace {

// Interim responses need no credit, so their sum is bounded. Each counts for at least its framing.
constexpr size_t kMaxInterimBytes = size_t{1} << 20;
constexpr size_t kInterimFramingSize = 32;

Failure LargeBody() {
  return Failure::BadRequest("the body is over http.max_body_size", 413).At(Limit::kMaxBodySize);
}

}  // namespace

Exchange::Exchange(ExchangeContext& context, std::shared_ptr<const RouteTable> routes,
                   Client& client, Stream& stream)
    : context_(context),
      routes_(std::move(routes)),
      client_(client),
      stream_(stream),
      timer_(loop().timers(), Callback::To<&Exchange::OnTimeout>(this)),
      began_(loop().woken()),
      head_arrived_(began_),
      request_sent_(began_) {
  routes_->stats().active_requests.Add(1);
}

// The request.

void Exchange::OnHead(HeadPtr head, bool end) {
  request_ = std::move(head);
  request_ended_ = end;
  if (!end && IsWebSocket(*request_)) request_->control().upgrade = {};  // RFC 6455 §4.1.
  if (!request_->upgrade().empty() && IsWebSocket(*request_)) {
    deflate_offer_ = websocket::TakeDeflateOffer(*request_, options().websocket);
  }
  PeerAddress::TextBuffer buffer;
  tls::Session* tls = client_.transport().tls();
  AddForwardingFields(*request_,
                      {.address = client_.peer().Host(buffer),
                       .identity = tls != nullptr ? tls->client_identity() : "",
                       .tls = tls != nullptr},
                      options().http.forwarded_headers);
  route_ = routes_->Match(request_->authority(), request_->target());
  if (route_ == nullptr) {
    return OnFailure({ErrorType::kDestinationNotFound, 404, "no route matches the request"});
  }
  context_.io.memory.Review();
  if (context_.io.memory.tight()) return OnFailure(Failure::ShortOfMemory());
  if (IsOverBodyLimit(request_->control().content_length.value_or(0)))
    return OnFailure(LargeBody());
  awaits_continue_ = !end && request_->ExpectsContinue();
  // A gRPC stream may wait for an answer before it sends more.
  const size_t gather = end || IsGrpc(*request_) ? 0 : options().http.request_buffer_size;
  if (gather > 0 && awaits_continue_) InviteBody();
  call_.emplace(options(), *route_->cluster, *request_, gather, response_handler_);
  call_->Start(end);
  OnProgress();
}

// The application will not see the head until the body is here, so it cannot ask for it.
void Exchange::InviteBody() {
  request_->Remove(FieldId::kExpect);
  awaits_continue_ = false;
  const HeadPtr head = Head::New();
  head->control().status = 100;
  stream_.SendHead(*head, /*end=*/false);
}

bool Exchange::IsOverBodyLimit(uint64_t size) const {
  return size > options().http.max_body_size.value_or(size);
}

void Exchange::OnData(Chain& from, size_t size, bool end) {
  request_bytes_ += size;
  request_ended_ = end;
  awaits_continue_ = false;
  if (IsOverBodyLimit(request_bytes_)) {
    from.Drop(size);
    return OnFailure(LargeBody());
  }
  if (call_) call_->SendData(from, size, end);
  OnProgress();
}

void Exchange::OnTrailers(HeadPtr trailers) {
  request_ended_ = true;
  if (call_) call_->SendTrailers(std::move(trailers));
  OnProgress();
}

void Exchange::ResponseHandler::OnCredit() {
  exchange_.stream_.Resume();
  exchange_.OnProgress();
}

void Exchange::ResponseHandler::OnDispatched() {
  exchange_.loop().ScheduleFlush(exchange_.head_sent_task_);
}

// The response.

void Exchange::ResponseHandler::OnHead(HeadPtr head, bool end) {
  exchange_.OnResponseHead(*head, end);
}

void Exchange::OnResponseHead(Head& head, bool end) {
  if (!request_->upgrade().empty()) {
    if (const auto failure = CompleteUpgrade(*request_, head)) return OnFailure(*failure);
    if (head.status() == 101) return Switch(head);
  }
  if (head.status() == 100) awaits_continue_ = false;
  if (head.interim() &&
      (interim_bytes_ += head.stored_size() + kInterimFramingSize) > kMaxInterimBytes) {
    return OnFailure(Failure::BadResponse("the application sent too many interim responses"));
  }
  stream_.SendHead(head, end);
  if (!head.interim()) {
    status_ = head.status();
    response_ended_ = end;
    response_sized_ = head.control().content_length.has_value();
    response_grpc_ = status_ == 200 && !response_sized_ && IsGrpc(*request_);
    timing_response_ = true;
    head_arrived_ = loop().woken();
    route_->cluster->stats->response_time.Observe(head_arrived_ - request_sent_);
    loop().ScheduleFlush(head_sent_task_);
  }
  OnProgress();
}

void Exchange::Switch(Head& response) {
  if (!request_ended_) {
    return OnFailure(Failure::BadResponse("the application switched protocols during the request"));
  }
  status_ = response.status();
  timer_.Cancel();
  Record(nullptr);
  client_.OpenTunnel(deflate_offer_, response, stream_, call_->Release());
}

void Exchange::ResponseHandler::OnData(Chain& from, size_t size, bool end) {
  exchange_.response_bytes_ += size;
  exchange_.response_ended_ = end;
  exchange_.stream_.SendData(from, size, end);
  exchange_.OnProgress();
}

void Exchange::ResponseHandler::OnTrailers(HeadPtr trailers) {
  exchange_.response_ended_ = true;
  exchange_.stream_.SendTrailers(*trailers);
  exchange_.OnProgress();
}

void Exchange::OnCredit() {
  if (call_) call_->Resume();
  OnProgress();
}

// Runs right behind the write that carries a head.
void Exchange::OnHeadSent() {
  if (timing_response_) {
    return routes_->stats().proxy_delay.Observe(delay_ + (loop().now() - head_arrived_));
  }
  request_sent_ = loop().now();
  delay_ = request_sent_ - head_arrived_;
}

// Deadlines.

void Exchange::OnProgress() {
  // An application that has accepted a request may go on reading it after it has answered.
  if (response_ended_ && (request_ended_ || status_ >= 300)) return Finish(nullptr);
  const Options::Http& http = options().http;
  if (request_ended_ && status_ == 0) {
    if (!http.response_timeout) return timer_.Cancel();
    if (!std::exchange(awaits_response_, true)) timer_.Set(loop().now() + *http.response_timeout);
    return;
  }
  if (http.response_timeout && AwaitsApplication()) {
    return timer_.Set(loop().now() + std::max(*http.response_timeout, http.stall_timeout));
  }
  const bool request_owed = !request_ended_ && request_->control().content_length;
  const bool response_owed = request_ended_ && response_sized_;
  if (request_owed || response_owed || response_ended_) {
    timer_.Set(loop().now() + http.stall_timeout);
  } else {
    timer_.Cancel();
  }
}

// Whether it has neither answered, nor lets the request go on.
bool Exchange::AwaitsApplication() {
  return status_ == 0 && (request_ended_ || awaits_continue_ || Wanted() == 0);
}

void Exchange::OnTimeout() {
  if (response_ended_) return Finish(nullptr);
  if (options().http.response_timeout && AwaitsApplication()) {
    const Failure failure = {ErrorType::kHttpResponseTimeout, 504,
                             "the application did not answer within http.response_timeout"};
    return OnFailure(failure.At(Limit::kResponseTimeout));
  }
  // Silence that we asked for is no stall. Credit, or an invitation, sets the timer again.
  if (request_ended_) {
    if (status_ == 0 || stream_.Credit() == 0) return;
    return OnFailure(Failure{ErrorType::kConnectionReadTimeout, 504,
                             "the response's body stopped for http.stall_timeout"}
                         .At(Limit::kStallTimeout));
  }
  if (awaits_continue_ || Wanted() == 0 || !request_->control().content_length) return;
  OnFailure(
      Failure::BadRequest("the body stopped for http.stall_timeout", 408).At(Limit::kStallTimeout));
}

// The end.

void Exchange::OnFailure(const Failure& failure) {
  if (failure.limit) client_.transport().CountHit(*failure.limit);
  if (response_ended_) return Finish(nullptr);
  // gRPC clients know what the code of a reset means, so they get the reset itself.
  const bool passes_reset = failure.reset_code != 0 && request_ && IsGrpc(*request_);
  const bool answers = failure.status != Failure::kClientGone && !passes_reset;
  Failure ending = failure;
  if (status_ == 0) {
    ending.ends_connection = false;
    status_ = failure.status;
    if (answers) {
      response_bytes_ = SendFailure(stream_, request_.get(), failure);
      context_.local_replies[static_cast<size_t>(failure.type)].Add();
    }
  } else if (answers && response_grpc_) {
    SendGrpcFailureTrailers(stream_, failure);
  }
  Finish(&ending);
}

void Exchange::Finish(const Failure* failure) {
  timer_.Cancel();
  Record(failure);
  client_.OnExchangeEnded();
  const uint32_t reset_code = failure != nullptr ? failure->reset_code : 0;
  if (call_) call_->Close(reset_code);
  if (failure != nullptr && failure->ends_connection) return stream_.CloseConnection();
  stream_.Close(reset_code);
}

void Exchange::Record(const Failure* failure) {
  const Protocol protocol = client_.transport().protocol();
  const Duration duration = loop().now() - began_;
  RouteStats& stats = route_ != nullptr ? *route_->stats : routes_->stats().unrouted;
  stats.requests.Add(RouteStats::Key(protocol, status_));
  if (status_ != 101) stats.duration.Observe(duration);
  routes_->stats().active_requests.Add(-1);

  if (options().log.access == AccessLogMode::kOff) return;
  const AccessEntry entry = {
      .listener = routes_->listener(),
      .route = route_ != nullptr ? std::string_view(route_->name) : "",
      .upstream = route_ != nullptr ? std::string_view(route_->cluster->name) : "",
      .peer = client_.peer(),
      .protocol = kProtocolNames[static_cast<size_t>(protocol)],
      .request = request_.get(),
      .status = status_,
      .request_bytes = request_bytes_,
      .response_bytes = response_bytes_,
      .duration = duration,
      .failure = failure,
  };
  if (!entry.IsWanted(options().log)) return;
  thread_local std::string line;
  line.clear();
  entry.Format(absl::Now(), line);
  context_.access_log.Push(context_.access_log_queue, line);
}

}  // namespace outrider
