#include "proxy/pipeline/deadlines.h"

#include <algorithm>
#include <string_view>

namespace outrider::pipeline {
namespace {

Deadlines::Expiry Failing(const Failure& failure, bool blames_endpoint = false) {
  return {Deadlines::Expiry::Kind::kFailure, failure, blames_endpoint};
}

Failure Late(std::string_view detail) { return {ErrorType::kHttpResponseTimeout, 504, detail}; }

}  // namespace

void Deadlines::LimitWhole(MonotonicTime began, Duration of_route,
                           std::optional<Duration> of_client) {
  whole_ = of_route != Duration::zero() ? began + of_route : kNever;
  whole_is_clients_ = of_client && began + *of_client <= whole_;
  if (whole_is_clients_) whole_ = began + *of_client;
}

MonotonicTime Deadlines::Renew(const Progress& progress, bool request_blocked,
                               const Options::Http& options, MonotonicTime now) {
  if (options.response_timeout && progress.forwarded && !progress.response_begun) {
    if (progress.request_ended) {
      // An interim response does not put it off.
      return Await(Wait::kResponse,
                   wait_ == Wait::kResponse ? wait_end_ : now + *options.response_timeout);
    }
    if (progress.awaits_continue || request_blocked) {
      return Await(Wait::kApplication,
                   now + std::max(*options.response_timeout, options.stall_timeout));
    }
  }
  if (!progress.request_ended && (progress.response_ended || progress.request_sized)) {
    return Await(Wait::kRequestBody, now + options.stall_timeout);
  }
  if (progress.request_ended && progress.response_sized) {
    return Await(Wait::kResponseBody, now + options.stall_timeout);
  }
  return Await(Wait::kNothing, kNever);
}

MonotonicTime Deadlines::Await(Wait wait, MonotonicTime end) {
  wait_ = wait;
  wait_end_ = end;
  return std::min(end, whole_);
}

Deadlines::Expiry Deadlines::Expire(const Progress& progress, Blocked blocked,
                                    const Options::Http& options, MonotonicTime now) const {
  if (progress.response_ended) {
    // An application that has answered may take the rest of the body as slowly as it likes.
    return {blocked.request && now < whole_ ? Expiry::Kind::kNone : Expiry::Kind::kAbandonUpload};
  }
  if (now >= whole_) {
    // The endpoint is not to blame for a limit that the client chose, or for the client's pace.
    if (whole_is_clients_) return Failing(Late("the call's grpc-timeout has passed"));
    return Failing(Late("the request took longer than timeouts.request"),
                   progress.forwarded && progress.request_ended && !progress.response_begun);
  }
  if ((wait_ == Wait::kResponse || wait_ == Wait::kApplication) && options.response_timeout) {
    return Failing(Late("the application did not answer within http.response_timeout")
                       .At(Limit::kResponseTimeout),
                   /*blames_endpoint=*/true);
  }
  if (wait_ == Wait::kResponseBody && !blocked.response) {
    return Failing(Failure{ErrorType::kConnectionReadTimeout, 504,
                           "the response's body stopped for http.stall_timeout"}
                       .At(Limit::kStallTimeout));
  }
  if (wait_ == Wait::kRequestBody && !progress.awaits_continue && !blocked.request) {
    return Failing(Failure::BadRequest("the body stopped for http.stall_timeout", 408)
                       .At(Limit::kStallTimeout));
  }
  return {};
}

}  // namespace outrider::pipeline
