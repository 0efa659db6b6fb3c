#include "proxy/upstream/call.h"

#include <algorithm>
#include <chrono>
#include <string>

#include "proxy/http/upgrade.h"
#include "proxy/log/log.h"
#include "proxy/upstream/grpc.h"

namespace outrider::upstream {
namespace {

constexpr size_t kMaxTries = 16;
constexpr uint8_t kMaxRefusals = 5;
constexpr int kMaxBackOffMultiple = 10;

// Only until a name's first look-up has ended.
constexpr Duration kAddressPollInterval = std::chrono::milliseconds(5);

std::string_view NameOf(const Failure& failure) {
  return kErrorTypeNames[static_cast<size_t>(failure.type)];
}

// gRPC reports a call that failed outright in a head whose own status is 200.
uint16_t EffectiveStatus(const Head& head, bool end) {
  if (!end || head.status() != 200) return head.status();
  const uint8_t code = GrpcStatusIn(head).value_or(kGrpcOk);
  if (code == kGrpcOk) return 200;
  return code == kGrpcUnavailable ? 503 : 400;
}

// Another try would draw any other failure again.
bool IsTransient(const Failure& failure) {
  return failure.type == ErrorType::kConnectionTerminated ||
         failure.type == ErrorType::kHttpResponseIncomplete ||
         failure.type == ErrorType::kHttpResponseTimeout ||
         failure.type == ErrorType::kTlsProtocolError;
}

}  // namespace

Call::Call(Cluster& cluster, const RetryPolicy& retry, Head& request, size_t gather,
           Handler& handler)
    : cluster_(cluster),
      retry_(retry),
      request_(request),
      handler_(handler),
      timer_(cluster.io().loop.timers(), Callback::To<&Call::OnTimeout>(this)),
      since_(now()),
      gather_(gather) {
  cluster_.OnRequest();
}

// The request.

void Call::SendHead(const Head& /*head*/, bool end) {
  has_body_ = !end;
  ended_ = end;
  if (end || gather_ == 0) Dispatch();
}

void Call::SendData(Chain& from, size_t size, bool end) {
  if (end) OnRequestEnded();
  if (stream_ != nullptr) {
    if (body_.size() + size > cluster_.io().options.http.replay_buffer_size) ForgetBody();
    if (!whole_) return stream_->SendData(from, size, end);
  }
  Chain piece;
  piece.MoveFrom(from, size);
  if (stream_ != nullptr) {
    body_.ShareFrom(piece);
    return stream_->SendData(piece, size, end);
  }
  piece.Compact();
  body_.MoveFrom(piece);
  if (gather_ > 0 && (end || body_.size() >= gather_)) Dispatch();
}

void Call::SendTrailers(const Head& trailers) {
  OnRequestEnded();
  trailers_ = trailers.CopyFields();
  if (stream_ != nullptr) return stream_->SendTrailers(trailers);
  if (gather_ > 0) Dispatch();
}

// A slow upload is not the endpoint's fault, so a try's time runs only from here.
void Call::OnRequestEnded() {
  ended_ = true;
  if (retry_.try_timeout == Duration::zero() || answered_) return;
  try_deadline_ = now() + retry_.try_timeout;
  if (member_ != nullptr) timer_.Set(std::min(timer_.deadline(), try_deadline_));
}

size_t Call::Credit() {
  if (stream_ != nullptr) return stream_->Credit();
  return gather_ > 0 ? gather_ - body_.size() : 0;
}

void Call::Resume() {
  if (stream_ != nullptr) stream_->Resume();
}

void Call::Close(uint32_t reset_code) {
  ForgetBody();
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close(reset_code);
  Leave();
}

Stream& Call::Release() {
  cluster_.OnSuccess(*member_);
  Leave();
  return *std::exchange(stream_, nullptr);
}

void Call::ForgetBody() {
  whole_ = false;
  body_.Clear();
}

// Finding a connection.

void Call::Await(Wait wait, MonotonicTime deadline) {
  wait_ = wait;
  if (deadline == kNever) return timer_.Cancel();
  timer_.Set(deadline);
}

void Call::Dispatch() {
  gather_ = 0;
  Cluster::Member* member = cluster_.Pick(failed_tries_);
  if (member == nullptr) member = cluster_.Pick({});
  if (member != nullptr) return DispatchTo(*member);
  const bool patient =
      cluster_.awaits_lookup() && now() < since_ + cluster_.policy().connect_timeout;
  Await(patient ? Wait::kAddresses : Wait::kRefusal,
        patient ? now() + kAddressPollInterval : now());
}

void Call::DispatchTo(Cluster::Member& member) {
  if (cluster_.IsFull(member)) return Await(Wait::kRefusal, now());
  member_ = &member;
  member.load.active.Add(1);
  member.load.requests.Add();
  if (!failed_tries_.empty()) cluster_.stats().retries.Add();
  const bool timed = ended_ && retry_.try_timeout != Duration::zero();
  try_deadline_ = timed ? now() + retry_.try_timeout : kNever;
  needs_http1_ = false;
  Acquire();
}

void Call::Acquire() {
  if (ClientConnection* connection = pool().Acquire(*this, fresh_)) return Send(*connection);
  // A dial has its own deadline, and a place in the queue has none.
  const bool queued = pool().Overflows();
  Await(Wait::kConnection,
        std::min(try_deadline_, queued ? now() + cluster_.policy().connect_timeout : kNever));
}

void Call::Send(ClientConnection& connection) {
  if (!request_.upgrade().empty() && !connection.CanUpgrade(request_)) {
    // An h2c endpoint may speak no HTTP/1, and only a WebSocket cannot do without its upgrade.
    if (member_->endpoint.tls || IsWebSocket(request_)) {
      needs_http1_ = true;
      return Acquire();
    }
    request_.control().upgrade = {};
  }
  since_ = now();
  Await(Wait::kResponse, try_deadline_);
  handler_.OnDispatching(member_->endpoint);
  stream_ = &connection.OpenStream(*this);
  stream_->SendHead(request_, !has_body_);
  if (has_body_) {
    Chain sent;
    sent.ShareFrom(body_);
    if (body_.size() > cluster_.io().options.http.replay_buffer_size) ForgetBody();
    if (!sent.empty() || (ended_ && !trailers_)) {
      stream_->SendData(sent, sent.size(), ended_ && !trailers_);
    }
    if (trailers_) stream_->SendTrailers(*trailers_);
  }
  handler_.OnDispatched();
}

void Call::OnConnection(ClientConnection& connection) {
  Send(connection);
  OfferCredit();
}

// After a dispatch that the handler did not cause, and so does not know to look for.
void Call::OfferCredit() {
  if (!ended_ && stream_ != nullptr) handler_.OnCredit();
}

void Call::Leave() {
  timer_.Cancel();
  if (member_ == nullptr) return;
  pool().Cancel(*this);
  std::exchange(member_, nullptr)->load.active.Add(-1);
}

// How a try ends.

void Call::OnHead(HeadPtr head, bool end) {
  if (!head->interim()) {
    const uint16_t status = EffectiveStatus(*head, end);
    if (status >= 500) {
      cluster_.OnFailure(*member_, "it answered " + std::to_string(status), /*reachable=*/true);
    } else {
      cluster_.OnSuccess(*member_);
      if (status < 400) member_->pace.OnSuccess(now() - since_, now());
    }
    const bool listed = std::ranges::find(retry_.codes, status) != retry_.codes.end();
    if (listed && MayRepeat() && Retry(std::to_string(status))) return;
    answered_ = true;
    timer_.Cancel();
  }
  ForgetBody();
  handler_.OnHead(std::move(head), end);
}

void Call::OnConnectFailed(const Failure& failure) {
  LogThrottled(Severity::kWarning, "cannot reach the application",
               {{"endpoint", member_->endpoint.text},
                {"address", member_->endpoint.name},
                {"error", failure.detail}});
  Blame(failure);
  if (FailOver(failure, /*same_will_do=*/false)) return;
  if (!retry_.asked_for || !Retry(NameOf(failure))) handler_.OnFailure(failure);
}

// RFC 9110 §9.2.2 and RFC 9113 §8.7.
void Call::OnFailure(const Failure& failure) {
  Blame(failure);
  if (failure.reach == Failure::Reach::kNotProcessed) {
    if (whole_ && ++refusals_ <= kMaxRefusals && FailOver(failure, /*same_will_do=*/true)) return;
  } else if (MayRepeat() && IsTransient(failure)) {
    // The application may only have closed an idle connection, which is no reason to hold back.
    if (failure.reach == Failure::Reach::kStaleConnection && !std::exchange(fresh_, true)) {
      ++retries_;
      if (FailOver(failure, /*same_will_do=*/true)) return;
    } else if (Retry(NameOf(failure))) {
      return;
    }
  }
  handler_.OnFailure(failure);
}

void Call::Blame(const Failure& failure) {
  cluster_.stats().errors[static_cast<size_t>(failure.type)].Add();
  // A reset or a GOAWAY shows an endpoint that is alive, and a shortage is our own.
  const bool deliberate = stream_ != nullptr && (failure.reset_code != 0 ||
                                                 failure.reach == Failure::Reach::kNotProcessed);
  if (member_ == nullptr || deliberate || failure.type == ErrorType::kConnectionLimitReached)
    return;
  cluster_.OnFailure(*member_, failure.detail, /*reachable=*/stream_ != nullptr);
}

void Call::OnCallerTimeout(const Failure& failure) {
  // An endpoint that has not been sent the request has its own deadline to take the connection.
  if (stream_ != nullptr) Blame(failure);
}

void Call::OnTimeout() {
  if (wait_ == Wait::kAddresses || wait_ == Wait::kBackOff) {
    Dispatch();
    return OfferCredit();
  }
  if (wait_ == Wait::kResponse) {
    return OnFailure({ErrorType::kHttpResponseTimeout, 504,
                      "the application did not answer within timeouts.backend_request"});
  }
  if (wait_ == Wait::kConnection && !pool().Overflows() && now() >= try_deadline_) {
    return OnConnectFailed({ErrorType::kConnectionTimeout, 504,
                            "no connection was made within timeouts.backend_request"});
  }
  Failure failure = {ErrorType::kConnectionLimitReached, 503,
                     wait_ == Wait::kConnection
                         ? "the upstream's max_connections stayed in use for too long"
                         : "the upstream is at max_connections and max_pending_requests"};
  if (wait_ == Wait::kRefusal && cluster_.size() == 0) {
    failure = cluster_.awaits_lookup()
                  ? Failure{ErrorType::kDnsTimeout, 504, "the upstream's name is yet to resolve"}
                  : Failure{ErrorType::kDnsError, 502, cluster_.lookup_error()};
  }
  Blame(failure);
  handler_.OnFailure(failure);
}

// Trying again.

bool Call::MayRepeat() const {
  return whole_ && retries_ < retry_.attempts &&
         (retry_.idempotent || IsIdempotent(request_.method()));
}

// At once and outside the budget, since this adds nothing to any endpoint's work.
bool Call::FailOver(const Failure& failure, bool same_will_do) {
  if (failed_tries_.size() + 1 >= kMaxTries) return false;
  failed_tries_.push_back({member_->endpoint.name, std::string(NameOf(failure))});
  Cluster::Member* next = cluster_.Pick(failed_tries_);
  if (next == nullptr && !same_will_do) {
    failed_tries_.pop_back();
    return false;
  }
  Abandon();
  next != nullptr ? DispatchTo(*next) : Dispatch();
  OfferCredit();
  return true;
}

bool Call::Retry(std::string_view cause) {
  const size_t most_tries = retry_.asked_for ? kMaxTries : std::min(cluster_.size(), kMaxTries);
  if (retries_ >= retry_.attempts || failed_tries_.size() + 1 >= most_tries) return false;
  if (!cluster_.SpendRetry()) return false;
  failed_tries_.push_back({member_->endpoint.name, std::string(cause)});
  Abandon();
  const Duration wait = retry_.backoff * std::min(1 << retries_++, kMaxBackOffMultiple);
  Await(Wait::kBackOff, now() + cluster_.WithJitter(wait));
  return true;
}

void Call::Abandon() {
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
  Leave();
}

}  // namespace outrider::upstream
