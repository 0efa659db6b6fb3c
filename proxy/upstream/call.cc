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

// Only while a request waits for a look-up.
constexpr Duration kAddressPollInterval = std::chrono::milliseconds(5);
// For a name that has been looked up before.
constexpr Duration kLookUpPatience = std::chrono::seconds(2);

// A request that waits for a connection looks this often whether its endpoint has been given up.
constexpr Duration kConnectionPollInterval = std::chrono::milliseconds(250);

// A server that asks for a longer wait than this has its answer passed on, for the client to heed.
constexpr Duration kMaxPushback = std::chrono::seconds(10);

std::string_view NameOf(const Failure& failure) {
  return kErrorTypeNames[static_cast<size_t>(failure.type)];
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
    if (whole_) KeepOrForgetBody(body_.size() + size);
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

bool Call::SendHalfClose() {
  half_closed_ = true;
  half_close_sent_ = stream_ != nullptr && stream_->SendHalfClose();
  return half_close_sent_;
}

size_t Call::Credit() {
  if (stream_ != nullptr) return stream_->Credit();
  return gather_ > 0 ? gather_ - body_.size() : 0;
}

void Call::Resume() {
  if (stream_ != nullptr) stream_->Resume();
}

void Call::Close(uint32_t reset_code) {
  if (stream_ != nullptr && ended_ && !answered_) member_->pace.OnAbandoned(now() - since_, now());
  ForgetBody();
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close(reset_code);
  Leave();
}

Stream& Call::Release() {
  cluster_.OnSuccess(*member_);
  Leave();
  return *std::exchange(stream_, nullptr);
}

// The copy that another try would need is borrowed like any other buffer. A body that is complete
// may borrow more, since it is known to be of use.
void Call::KeepOrForgetBody(size_t size) {
  BufferLender& lender = cluster_.io().memory.lender();
  if (size > cluster_.io().options.http.replay_buffer_size) return ForgetBody();
  if (size <= BufferLender::kLeast) return;
  if (size > lender.Affordable(loan_, /*moved=*/ended_ ? UINT32_MAX : 0)) return ForgetBody();
  lender.Update(loan_, size);
}

void Call::ForgetBody() {
  whole_ = false;
  body_.Clear();
  if (loan_ != 0) cluster_.io().memory.lender().Update(loan_, 0);
}

// Finding a connection.

void Call::Await(Wait wait, MonotonicTime deadline) {
  wait_ = wait;
  if (deadline == kNever) return timer_.Cancel();
  timer_.Set(deadline);
}

void Call::Dispatch() {
  gather_ = 0;
  Cluster::Member* member = affinity_ != nullptr ? affinity_->MemberOf(cluster_) : nullptr;
  if (member == nullptr || member->gone || member->endpoint.silent() || !failed_tries_.empty()) {
    member = cluster_.Pick(failed_tries_);
  }
  if (member == nullptr) member = cluster_.Pick({});
  if (member != nullptr) return DispatchTo(*member);
  const bool patient = cluster_.awaits_lookup() ? now() < since_ + cluster_.policy().connect_timeout
                                                : AwaitsLookUp();
  Await(patient ? Wait::kAddresses : Wait::kRefusal,
        patient ? now() + kAddressPollInterval : now());
}

// Has the upstream's names looked up again. Returns whether an answer is still worth waiting for.
// One look-up is, and so are more while the endpoint has only just gone down, since DNS hears of a
// pod's successor a moment late.
bool Call::AwaitsLookUp() {
  const Duration patience = std::min(kLookUpPatience, cluster_.policy().connect_timeout);
  asked_dns_ = std::min(asked_dns_, now());
  if (now() >= asked_dns_ + patience) return false;
  const bool just_down = member_ != nullptr && now() - patience < member_->down_since;
  return (just_down || !cluster_.IsFreshAsOf(asked_dns_)) && cluster_.AskAgain();
}

void Call::DispatchTo(Cluster::Member& member) {
  if (cluster_.IsFull(member)) return Await(Wait::kRefusal, now());
  member_ = &member;
  member.load.active.Add(1);
  member.load.requests.Add();
  if (!failed_tries_.empty()) cluster_.stats().retries.Add();
  const bool timed = ended_ && retry_.try_timeout != Duration::zero();
  try_deadline_ = timed ? now() + retry_.try_timeout : kNever;
  // A body may be too large to send twice.
  Acquire(/*http1=*/has_body_ && member.endpoint.requires_http1 && !IsGrpc(request_));
}

Pool& Call::ChoosePool(bool http1) {
  if (affinity_ == nullptr) return http1 ? member_->pool.Http1Only() : member_->pool;
  // Between two sidecars, only an HTTP/1 connection can stand for the client's.
  const bool old_client = request_.control().version != HttpVersion::k2;
  if (old_client && (http1 || !member_->endpoint.refuses_http1)) {
    private_pool_ = affinity_->PoolAt(cluster_, *member_, Pool::Kind::kPrivateHttp1);
  } else {
    private_pool_ = affinity_->PoolAt(
        cluster_, *member_, http1 ? Pool::Kind::kChallengesHttp1 : Pool::Kind::kChallenges);
  }
  return *private_pool_;
}

void Call::Acquire(bool http1) {
  pool_ = &ChoosePool(http1);
  if (ClientConnection* connection = pool_->Acquire(*this, fresh_)) return Send(*connection);
  // A dial has its own deadline, and a place in the queue has none.
  const bool queued = pool_->Overflows();
  connection_deadline_ = queued ? now() + cluster_.policy().connect_timeout : kNever;
  AwaitConnection();
}

void Call::AwaitConnection() {
  Await(Wait::kConnection,
        std::min({try_deadline_, connection_deadline_, now() + kConnectionPollInterval}));
}

void Call::Send(ClientConnection& connection) {
  if (!request_.upgrade().empty() && !connection.CanUpgrade(request_)) {
    // An h2c endpoint may speak no HTTP/1, and only a WebSocket cannot do without its upgrade.
    if (member_->endpoint.tls || IsWebSocket(request_)) return Acquire(/*http1=*/true);
    request_.control().upgrade = {};
  }
  member_->down_since = kNever;
  since_ = now();
  Await(Wait::kResponse, try_deadline_);
  handler_.OnDispatching(member_->endpoint, connection.multiplexed());
  stream_ = &connection.OpenStream(*this);
  stream_->SendHead(request_, !has_body_);
  if (has_body_) {
    Chain sent;
    sent.ShareFrom(body_);
    KeepOrForgetBody(body_.size());
    if (!sent.empty() || (ended_ && !trailers_)) {
      stream_->SendData(sent, sent.size(), ended_ && !trailers_);
    }
    if (trailers_) stream_->SendTrailers(*trailers_);
  }
  if (half_closed_) SendHalfClose();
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
  pool_->Cancel(*this);
  private_pool_.reset();
  std::exchange(member_, nullptr)->load.active.Add(-1);
}

// How a try ends.

void Call::OnHead(HeadPtr head, bool end) {
  if (!head->interim()) {
    took_ = now() - since_;
    if (!IsGrpc(request_)) {
      JudgeStatus(head->status());
    } else if (end || head->status() != 200) {
      JudgeGrpcStatus(GrpcStatusOfAnswer(*head));
    } else {
      awaits_grpc_status_ = true;
    }
    if (RetryAfter(*head, end)) return;
    answered_ = true;
    timer_.Cancel();
  }
  ForgetBody();
  handler_.OnHead(std::move(head), end);
}

void Call::OnData(Chain& from, size_t size, bool end) {
  if (end && awaits_grpc_status_) JudgeGrpcStatus(kGrpcUnknown);
  handler_.OnData(from, size, end);
}

void Call::OnTrailers(HeadPtr trailers) {
  if (awaits_grpc_status_) JudgeGrpcStatus(GrpcStatusIn(*trailers).value_or(kGrpcUnknown));
  handler_.OnTrailers(std::move(trailers));
}

void Call::JudgeStatus(uint16_t status) {
  if (status < 500) return Acquit(/*succeeded=*/status < 400);
  cluster_.OnFailure(*member_, "it answered " + std::to_string(status), /*reachable=*/true);
}

void Call::JudgeGrpcStatus(uint8_t status) {
  if (!IsGrpcServerFault(status)) return Acquit(/*succeeded=*/status == kGrpcOk);
  // The endpoint is not to blame for a limit that the client chose.
  if (status == kGrpcDeadlineExceeded && GrpcTimeoutOf(request_)) {
    return member_->pace.OnAbandoned(now() - since_, now());
  }
  cluster_.OnFailure(*member_, "it answered grpc-status " + std::to_string(status),
                     /*reachable=*/true);
}

// For an answer that shows no fault of the endpoint's.
void Call::Acquit(bool succeeded) {
  cluster_.OnSuccess(*member_);
  succeeded ? member_->pace.OnSuccess(took_, now()) : member_->pace.OnRefusal();
}

void Call::OnConnectFailed(const Failure& failure) {
  if (ChangeVersion(failure)) return;
  LogThrottled(Severity::kWarning, "cannot reach the application",
               {{"endpoint", member_->endpoint.text},
                {"address", member_->endpoint.name},
                {"error", failure.detail}});
  Blame(failure);
  member_->down_since = std::min(member_->down_since, now());
  connect_failure_ = std::make_unique<KeptFailure>(failure);
  AwaitNewAddresses();
}

// Goes to an endpoint that has not been tried, as soon as there is one.
void Call::AwaitNewAddresses() {
  std::unique_ptr<const KeptFailure> failure = std::move(connect_failure_);
  // First, so that the addresses of a look-up that has just ended are seen below.
  const bool patient = failure->type != ErrorType::kConnectionLimitReached &&
                       now() < try_deadline_ && AwaitsLookUp();
  if (FailOver(*failure, /*same_will_do=*/false)) return;
  if (patient) {
    connect_failure_ = std::move(failure);
    return Await(Wait::kNewAddresses, now() + kAddressPollInterval);
  }
  if (!retry_.asked_for || !Retry(NameOf(*failure))) handler_.OnFailure(*failure);
}

// RFC 9110 §9.2.2 and RFC 9113 §8.7.
void Call::OnFailure(const Failure& failure) {
  const bool closed = failure.type == ErrorType::kConnectionTerminated ||
                      failure.type == ErrorType::kHttpResponseIncomplete;
  if (half_close_sent_ && closed) {
    return handler_.OnFailure(
        Failure::ClientGone("the client closed its side, and the application gave up on it"));
  }
  if (ChangeVersion(failure)) return;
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

// Sends the request again if the endpoint has turned down the version of HTTP that carried it.
bool Call::ChangeVersion(const Failure& failure) {
  Endpoint& endpoint = member_->endpoint;
  const bool needs_http1 = failure.reach == Failure::Reach::kNeedsHttp1;
  // An application that has only HTTP/2 says so in its handshake, or answers HTTP/1 with frames.
  const bool needs_http2 = pool_->kind() == Pool::Kind::kPrivateHttp1 && whole_ &&
                           failure.type == ErrorType::kHttpProtocolError &&
                           (stream_ == nullptr || endpoint.url.scheme == EndpointUrl::Scheme::kH2c);
  if (needs_http1) endpoint.requires_http1 = true;
  if (needs_http2) endpoint.refuses_http1 = true;
  if ((!needs_http1 && !needs_http2) || !whole_ || ++refusals_ > kMaxRefusals) return false;
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
  Acquire(needs_http1);
  OfferCredit();
  return true;
}

void Call::Blame(const Failure& failure) {
  cluster_.stats().errors[static_cast<size_t>(failure.type)].Add();
  // A shortage is our own. An endpoint that hands a request back is not failing, nor is one whose
  // reset lays the fault on the caller.
  const bool excused =
      failure.reach == Failure::Reach::kNotProcessed ||
      failure.reach == Failure::Reach::kNeedsHttp1 ||
      (failure.reset_code != 0 && !IsGrpcServerFault(GrpcStatusForReset(failure.reset_code)));
  if (member_ == nullptr || failure.type == ErrorType::kConnectionLimitReached) return;
  if (stream_ != nullptr && excused) return member_->pace.OnRefusal();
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
  if (wait_ == Wait::kNewAddresses) return AwaitNewAddresses();
  if (wait_ == Wait::kConnection && now() < std::min(try_deadline_, connection_deadline_)) {
    const bool moves = (member_->gone || member_->endpoint.silent()) && cluster_.AnyAnswers();
    if (!moves || !FailOver({ErrorType::kConnectionTimeout}, /*same_will_do=*/true)) {
      AwaitConnection();
    }
    return;
  }
  if (wait_ == Wait::kConnection && !pool_->Overflows() && now() >= try_deadline_) {
    pool_->Cancel(*this);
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

// For an answer whose status is among the route's `retry.codes`.
bool Call::RetryAfter(const Head& response, bool end) {
  if (retry_.codes.empty()) return false;
  // gRPC reports a call that failed outright in a head whose own status is 200.
  const bool unavailable =
      end && response.status() == 200 && GrpcStatusIn(response) == kGrpcUnavailable;
  const uint16_t status = unavailable ? 503 : response.status();
  if (std::ranges::count(retry_.codes, status) == 0 || !MayRepeat()) return false;
  const std::optional<Duration> pushback = GrpcPushbackIn(response);
  const Duration time_left = GrpcTimeoutOf(request_).value_or(Duration::max()) - took_;
  if (pushback && (*pushback > kMaxPushback || *pushback >= time_left)) return false;
  return Retry(std::to_string(status), pushback);
}

// Without a `wait`, it backs off.
bool Call::Retry(std::string_view cause, std::optional<Duration> wait) {
  const size_t most_tries = retry_.asked_for ? kMaxTries : std::min(cluster_.size(), kMaxTries);
  if (retries_ >= retry_.attempts || failed_tries_.size() + 1 >= most_tries) return false;
  if (!cluster_.SpendRetry()) return false;
  failed_tries_.push_back({member_->endpoint.name, std::string(cause)});
  Abandon();
  const Duration backoff = retry_.backoff * std::min(1 << retries_++, kMaxBackOffMultiple);
  Await(Wait::kBackOff, now() + wait.value_or(cluster_.WithJitter(backoff)));
  return true;
}

void Call::Abandon() {
  half_close_sent_ = false;
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
  Leave();
}

}  // namespace outrider::upstream
