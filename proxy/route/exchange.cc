#include "proxy/route/exchange.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "proxy/http/date.h"
#include "proxy/http/upgrade.h"
#include "proxy/route/access_entry.h"
#include "proxy/route/filters.h"
#include "proxy/route/forwarding.h"
#include "proxy/route/local_reply.h"

namespace outrider {
namespace {

// Interim responses need no credit, so their sum is bounded. Each counts for at least its framing.
constexpr size_t kMaxInterimBytes = size_t{1} << 20;
constexpr size_t kInterimFramingSize = 32;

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
  routes_->stats->active_requests.Add(1);
}

// The request.

std::optional<Failure> Exchange::CheckBodySize(uint64_t size) const {
  if (size <= options().http.max_body_size.value_or(size)) return std::nullopt;
  return Failure::BadRequest("the body is over http.max_body_size", 413).At(Limit::kMaxBodySize);
}

void Exchange::OnData(Chain& from, size_t size, bool end) {
  request_bytes_ += size;
  request_ended_ = end;
  awaits_continue_ = false;
  if (const std::optional<Failure> failure = CheckBodySize(request_bytes_)) {
    from.Drop(size);
    return OnFailure(*failure);
  }
  responder_->SendData(from, size, end);
  OnProgress();
}

void Exchange::OnTrailers(HeadPtr trailers) {
  request_ended_ = true;
  if (options().http.forwarded_headers == ForwardedHeaders::kReplace && !routes_->outbound()) {
    RemoveForwardingClaims(*trailers);
  }
  responder_->SendTrailers(*trailers);
  OnProgress();
}

void Exchange::OnHalfClose() {
  if (call_) call_->SendHalfClose();
}

void Exchange::ResponseHandler::OnCredit() {
  exchange_.stream_.Resume();
  exchange_.OnProgress();
}

void Exchange::ResponseHandler::OnDispatched() {
  if (!exchange_.tcp_) return exchange_.loop().ScheduleFlush(exchange_.head_sent_task_);
  const HeadPtr accepted = Head::New();
  accepted->control().status = 200;
  exchange_.Switch(*accepted);
}

// The response.

void Exchange::OnResponseHead(Head& head, bool end) {
  // RFC 9110 §6.6.1. A gRPC client would take it for metadata from its server.
  if (!head.Has(FieldId::kDate) && !head.interim() && !grpc_) head.Add("Date", CurrentDate());
  if (!head.interim() || head.status() == 101) {
    ModifyFields(route_->config.response_headers, head);
    if (call_ && (routes_->outbound() || !call_->failed_tries().empty())) {
      head.Add("Proxy-Status", "outrider" + DescribeTries());
    }
  }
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
    if (grpc_ && (end || status_ != 200)) grpc_status_ = GrpcStatusOfAnswer(head);
  }
  if (!head.interim() && call_) {
    timing_response_ = true;
    head_arrived_ = loop().woken();
    call_->cluster().stats().response_time.Observe(head_arrived_ - request_sent_);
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
  client_.OpenTunnel(deflate_offer_, response, stream_, call_->Release(), *route_->stats);
}

void Exchange::ResponseHandler::OnData(Chain& from, size_t size, bool end) {
  exchange_.response_bytes_ += size;
  exchange_.response_ended_ = end;
  exchange_.stream_.SendData(from, size, end);
  exchange_.OnProgress();
}

void Exchange::ResponseHandler::OnTrailers(HeadPtr trailers) {
  exchange_.response_ended_ = true;
  if (exchange_.grpc_) exchange_.grpc_status_ = GrpcStatusIn(*trailers).value_or(kGrpcUnknown);
  exchange_.stream_.SendTrailers(*trailers);
  exchange_.OnProgress();
}

void Exchange::OnCredit() {
  if (responder_ == nullptr) return;
  responder_->Resume();
  OnProgress();
}

// Runs right behind the write that carries a head.
void Exchange::OnHeadSent() {
  if (timing_response_) {
    return routes_->stats->proxy_delay.Observe(delay_ + (loop().now() - head_arrived_));
  }
  request_sent_ = loop().now();
  delay_ = request_sent_ - head_arrived_;
}

// Deadlines.

void Exchange::OnProgress() {
  // An application that has accepted a request may go on reading it after it has answered.
  if (response_ended_ && (request_ended_ || status_ >= 300)) return Finish(nullptr);
  const Options::Http& http = options().http;
  if (http.response_timeout && status_ == 0 && call_) {
    if (request_ended_) {
      if (wait_ != Wait::kResponse) Await(Wait::kResponse, *http.response_timeout);
      return;
    }
    if (awaits_continue_ || Wanted() == 0) {
      return Await(Wait::kApplication, std::max(*http.response_timeout, http.stall_timeout));
    }
  }
  if (!request_ended_ && (response_ended_ || request_->control().content_length)) {
    return Await(Wait::kRequestBody, http.stall_timeout);
  }
  if (request_ended_ && response_sized_) return Await(Wait::kResponseBody, http.stall_timeout);
  wait_ = Wait::kNothing;
  deadline_ == kNever ? timer_.Cancel() : timer_.Set(deadline_);
}

void Exchange::Await(Wait wait, Duration limit) {
  wait_ = wait;
  timer_.Set(std::min(loop().now() + limit, deadline_));
}

void Exchange::OnTimeout() {
  if (response_ended_) {
    // An application that has answered may take the rest of the body as slowly as it likes.
    const bool held_up = Wanted() == 0 && loop().now() < deadline_;
    return held_up ? OnProgress() : Finish(nullptr);
  }
  Failure failure = {ErrorType::kHttpResponseTimeout, 504};
  if (loop().now() >= deadline_) {
    failure.detail = deadline_is_clients_ ? "the call's grpc-timeout has passed"
                                          : "the request took longer than timeouts.request";
    // The endpoint is not to blame for a limit that the client chose, or for the client's pace.
    if (!deadline_is_clients_ && status_ == 0 && request_ended_) call_->OnCallerTimeout(failure);
    return OnFailure(failure);
  }
  if ((wait_ == Wait::kResponse || wait_ == Wait::kApplication) &&
      options().http.response_timeout) {
    failure.detail = "the application did not answer within http.response_timeout";
    call_->OnCallerTimeout(failure);
    return OnFailure(failure.At(Limit::kResponseTimeout));
  }
  if (wait_ == Wait::kResponseBody && stream_.Credit() > 0) {
    failure = {ErrorType::kConnectionReadTimeout, 504,
               "the response's body stopped for http.stall_timeout"};
    return OnFailure(failure.At(Limit::kStallTimeout));
  }
  if (wait_ == Wait::kRequestBody && !awaits_continue_ && Wanted() > 0) {
    failure = Failure::BadRequest("the body stopped for http.stall_timeout", 408);
    return OnFailure(failure.At(Limit::kStallTimeout));
  }
  // Silence that we asked for is no stall.
  OnProgress();
}

// The end.

void Exchange::OnFailure(const Failure& failure) {
  if (failure.limit) client_.transport().CountHit(*failure.limit);
  if (response_ended_) return Finish(nullptr);
  // gRPC clients know what the code of a reset means, so they get the reset itself.
  const bool passes_reset = failure.reset_code != 0 && grpc_;
  const bool answers = failure.status != Failure::kClientGone && !passes_reset && !tcp_;
  grpc_status_ = passes_reset && failure.status != Failure::kClientGone
                     ? GrpcStatusForReset(failure.reset_code)
                     : GrpcStatusFor(failure.status);
  Failure ending = failure;
  if (status_ == 0) {
    ending.ends_connection = false;
    status_ = failure.status;
    if (answers) {
      response_bytes_ = SendFailure(stream_, request_.get(), failure, DescribeTries());
      context_.local_replies[static_cast<size_t>(failure.type)].Add();
    }
  } else if (answers && grpc_ && status_ == 200 && !response_sized_) {
    SendGrpcFailureTrailers(stream_, failure, DescribeTries());
  }
  // A reset is all that TCP has to say it with.
  if (tcp_) client_.transport().Reset();
  Finish(&ending);
}

// As parameters of Proxy-Status.
std::string Exchange::DescribeTries() const {
  std::string parameters;
  if (!call_) return parameters;
  if (!call_->endpoint().empty()) AppendParameter(parameters, "next-hop", call_->endpoint());
  std::string failed;
  for (const auto& [endpoint, cause] : call_->failed_tries()) {
    failed.append(failed.empty() ? "" : ", ").append(endpoint).append(" ").append(cause);
  }
  if (!failed.empty()) AppendParameter(parameters, "failed-tries", failed);
  return parameters;
}

void Exchange::Finish(const Failure* failure) {
  timer_.Cancel();
  Record(failure);
  client_.OnExchangeEnded();
  const uint32_t reset_code = failure != nullptr ? failure->reset_code : 0;
  if (call_) call_->Close(reset_code);
  if (file_) file_->Close(reset_code);
  if (failure != nullptr && failure->ends_connection) return stream_.CloseConnection();
  stream_.Close(reset_code);
}

// Whether it ended by the fault of a server or the proxy: what error rates count.
bool Exchange::HasFailed(const Failure* failure) const {
  if (grpc_) return IsGrpcServerFault(grpc_status_);
  return status_ >= 500 || (failure != nullptr && failure->status >= 500);
}

void Exchange::Record(const Failure* failure) {
  Unlink();
  const bool failed = HasFailed(failure);
  const Protocol protocol = client_.transport().protocol();
  const Duration duration = loop().now() - began_;
  RouteStats& stats = route_ != nullptr ? *route_->stats : routes_->stats->unrouted;
  stats.requests.Add(RouteStats::Key(protocol, status_));
  if (grpc_) stats.grpc_statuses.Add(grpc_status_);
  if (failed) stats.failures.Add();
  if (status_ != 101 && !tcp_) stats.duration.Observe(duration);
  routes_->stats->active_requests.Add(-1);

  if (options().log.access == AccessLogMode::kOff) return;
  if (request_) {
    request_->control().authority = authority_;
    request_->control().target = target_;
  }
  const AccessEntry entry = {
      .listener = routes_->listener,
      .route = route_ != nullptr ? std::string_view(route_->config.name) : "",
      .upstream = call_ ? std::string_view(call_->cluster().name()) : "",
      .peer = client_.peer(),
      .protocol = kProtocolNames[static_cast<size_t>(protocol)],
      .request = request_.get(),
      .status = status_,
      .grpc_status = grpc_ ? std::optional(grpc_status_) : std::nullopt,
      .failed = failed,
      .request_bytes = request_bytes_,
      .response_bytes = response_bytes_,
      .duration = duration,
      .failure = failure,
      .endpoint = call_ ? call_->endpoint() : "",
      .failed_tries = call_ ? call_->failed_tries() : std::span<const upstream::FailedTry>(),
  };
  if (!entry.IsWanted(options().log)) return;
  thread_local std::string line;
  line.clear();
  entry.Format(absl::Now(), options().log, line);
  context_.access_log.Push(context_.access_log_queue, line);
}

}  // namespace outrider
