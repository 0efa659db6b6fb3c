#include "proxy/upstream/health_checker.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "proxy/log/log.h"
#include "proxy/upstream/grpc.h"
#include "proxy/upstream/grpc_health.h"

namespace outrider::upstream {
namespace {

// More of a body is not waited for.
constexpr size_t kMaxBodySize = 4096;

}  // namespace

HealthChecker::HealthChecker(IoContext& io, std::shared_ptr<discovery::Source> source,
                             std::shared_ptr<discovery::Endpoint> endpoint,
                             const HealthCheck& check)
    : io_(io),
      source_(std::move(source)),
      endpoint_(std::move(endpoint)),
      check_(check),
      timer_(io.loop.timers(), Callback::To<&HealthChecker::OnTimer>(this),
             TaskName::kHealthCheck) {
  timer_.Set(io.loop.now());
}

void HealthChecker::OnTimer() {
  if (std::exchange(checking_, true)) return Conclude("the check timed out");
  timer_.Set(io_.loop.now() + check_.timeout);
  body_.clear();
  if (!pool_) {
    pool_ = std::make_unique<Pool>(io_, endpoint_, /*observer=*/nullptr);
    pool_->SetTerms(
        {.connect_timeout = check_.timeout, .bytes_only = check_.kind == HealthCheck::Kind::kTcp});
  }
  pool_->ReviewTrust();
  if (ClientConnection* connection = pool_->Acquire(*this, /*fresh=*/false)) {
    OnConnection(*connection);
  }
}

void HealthChecker::OnConnection(ClientConnection& connection) {
  if (check_.kind == HealthCheck::Kind::kTcp) return Conclude("");
  const bool grpc = check_.kind == HealthCheck::Kind::kGrpc;
  const HeadPtr head = Head::New();
  Head::Control& control = head->control();
  control.method = head->Store(grpc ? "POST" : "GET");
  control.target = head->Store(grpc ? kGrpcHealthPath : check_.path);
  control.authority = head->Store(endpoint_->url.authority);
  control.accepts_trailers = grpc;
  if (grpc) head->Add("Content-Type", "application/grpc");
  head->Add("User-Agent", "outrider-health-check");
  stream_ = &connection.OpenStream(*this);
  stream_->SendHead(*head, /*end=*/!grpc);
  if (!grpc) return;
  Chain message(GrpcHealthRequest(check_.service));
  stream_->SendData(message, message.size(), /*end=*/true);
}

size_t HealthChecker::Wanted() { return kMaxBodySize; }

void HealthChecker::OnHead(HeadPtr head, bool end) {
  if (head->interim()) return;
  if (head->status() >= 400) return Conclude("it answered " + std::to_string(head->status()));
  if (end) OnTrailers(std::move(head));
}

void HealthChecker::OnData(Chain& from, size_t size, bool end) {
  const size_t before = body_.size();
  body_.resize(std::min(before + size, kMaxBodySize));
  from.CopyTo(std::span(body_).subspan(before));
  from.Drop(size);
  if (end || body_.size() == kMaxBodySize) OnTrailers(Head::New());
}

void HealthChecker::OnTrailers(HeadPtr trailers) {
  if (check_.kind != HealthCheck::Kind::kGrpc) return Conclude("");
  const uint8_t status = GrpcStatusIn(*trailers).value_or(kGrpcUnknown);
  if (status != kGrpcOk) return Conclude("it answered grpc-status " + std::to_string(status));
  Conclude(SaysServing(body_) ? "" : "it says that it is not serving");
}

void HealthChecker::Stop(bool keep_connection) {
  if (!pool_) return;
  pool_->Cancel(*this);
  // First, so that it outlasts whatever closing the stream retires.
  if (!keep_connection) io_.loop.Retire(std::move(pool_));
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
}

void HealthChecker::Conclude(const std::string& error) {
  const bool passed = error.empty();
  Stop(/*keep_connection=*/passed && check_.kind != HealthCheck::Kind::kTcp);
  checking_ = false;
  timer_.Set(io_.loop.now() + check_.interval);
  if (!passed) endpoint_->SetLastError("health check: " + error);

  const discovery::Endpoint::Check result =
      passed ? discovery::Endpoint::Check::kPassing : discovery::Endpoint::Check::kFailing;
  const discovery::Endpoint::Check state = endpoint_->check;
  dissent_ = result == state ? 0 : dissent_ + 1;
  const bool first = state == discovery::Endpoint::Check::kAwaited;
  if (!first && dissent_ < (passed ? check_.healthy_threshold : check_.unhealthy_threshold)) return;
  dissent_ = 0;
  endpoint_->check = result;
  if (!passed) {
    // The endpoint gets no more requests, so no request will notice if its name has moved.
    source_->RequestLookUp();
    LogThrottled(Severity::kWarning, "endpoint unhealthy",
                 {{"endpoint", endpoint_->name}, {"error", error}});
  } else if (!first) {
    LogThrottled(Severity::kInfo, "endpoint healthy", {{"endpoint", endpoint_->name}});
  }
}

}  // namespace outrider::upstream
