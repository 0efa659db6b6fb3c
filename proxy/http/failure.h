#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "metrics/limits.h"

namespace outrider {

// The proxy error types of RFC 9209 §2.3 that occur here.
enum class ErrorType : uint8_t {
  kDestinationNotFound,
  kDestinationUnavailable,
  kDestinationIpUnroutable,
  kConnectionRefused,
  kConnectionTerminated,
  kConnectionTimeout,
  kConnectionReadTimeout,
  kConnectionLimitReached,
  kTlsProtocolError,
  kTlsCertificateError,
  kHttpRequestError,
  kHttpResponseIncomplete,
  kHttpResponseHeaderSectionSize,
  kHttpResponseTimeout,
  kHttpProtocolError,
  kDnsError,
  kDnsTimeout,
  kHttpRequestDenied,
  kProxyInternalError,
  kProxyLoopDetected,
};
inline constexpr auto kErrorTypeNames = std::to_array<std::string_view>({
    "destination_not_found",
    "destination_unavailable",
    "destination_ip_unroutable",
    "connection_refused",
    "connection_terminated",
    "connection_timeout",
    "connection_read_timeout",
    "connection_limit_reached",
    "tls_protocol_error",
    "tls_certificate_error",
    "http_request_error",
    "http_response_incomplete",
    "http_response_header_section_size",
    "http_response_timeout",
    "http_protocol_error",
    "dns_error",
    "dns_timeout",
    "http_request_denied",
    "proxy_internal_error",
    "proxy_loop_detected",
});

// Why a stream cannot go on.
struct Failure {
  // What is known of the request's fate at the application.
  enum class Reach : uint8_t {
    kUnknown,
    kStaleConnection,  // A connection that had served before ended with no byte of an answer.
    kNotProcessed,
    kNeedsHttp1,  // Not processed either, and to be sent again over HTTP/1.1 (RFC 9113 §7).
  };

  // The client has gone or cancelled, so there is nobody to answer. Logs and metrics show the code
  // that nginx made customary.
  static constexpr uint16_t kClientGone = 499;

  static Failure BadRequest(std::string_view detail, uint16_t status = 400) {
    return {ErrorType::kHttpRequestError, status, detail};
  }
  static Failure BadResponse(std::string_view detail) {
    return {ErrorType::kHttpProtocolError, 502, detail};
  }
  static Failure Terminated(std::string_view detail, Reach reach = Reach::kUnknown) {
    return {ErrorType::kConnectionTerminated, 502, detail, reach};
  }
  static Failure ClientGone(std::string_view detail) {
    return {ErrorType::kConnectionTerminated, kClientGone, detail};
  }
  // `stalled` says that we closed it, for http.stall_timeout.
  static Failure ClientLost(bool stalled) {
    return ClientGone(stalled ? "the client stopped reading" : "the client closed the connection");
  }
  // `reused` says that the connection had served before.
  static Failure ApplicationLost(bool answered, bool reused) {
    if (answered) {
      return {ErrorType::kHttpResponseIncomplete, 502,
              "the application's connection broke in the middle of its response"};
    }
    return Terminated("the application closed the connection without answering",
                      reused ? Reach::kStaleConnection : Reach::kUnknown);
  }
  static Failure NeedsHttp1() {
    return {ErrorType::kHttpProtocolError, 502,
            "the application requires HTTP/1.1 for this request", Reach::kNeedsHttp1};
  }
  static Failure CutByDrain() {
    return {ErrorType::kDestinationUnavailable, 503, "the proxy's drain reached its deadline"};
  }
  static Failure ShortOfMemory() {
    const Failure failure = {ErrorType::kProxyInternalError, 503,
                             "the proxy's buffers are at buffer.memory_limit"};
    return failure.At(Limit::kMemoryLimit);
  }
  static Failure SlowHead() {
    return BadRequest("the head took longer than http.head_timeout", 408).At(Limit::kHeadTimeout);
  }
  // `limit` is that on a head's bytes or that on its fields.
  static Failure HeadTooLarge(bool request, Limit limit) {
    const std::string_view detail = limit == Limit::kMaxHeaders
                                        ? "there are more fields than http.max_headers"
                                        : "the fields are over http.max_header_bytes";
    const Failure failure = request
                                ? BadRequest(detail, 431)
                                : Failure{ErrorType::kHttpResponseHeaderSectionSize, 502, detail};
    return failure.At(limit);
  }

  // The same failure, as a hit of `hit`.
  Failure At(Limit hit) const {
    Failure failure = *this;
    failure.limit = hit;
    return failure;
  }

  ErrorType type;
  uint16_t status;          // What the client is told, if its response has not begun.
  std::string_view detail;  // One line for people. Lent for the call.
  Reach reach = Reach::kUnknown;
  std::optional<Limit> limit;
  uint32_t reset_code = 0;  // Of the RST_STREAM that caused it, to be passed on; zero for none.
  bool ends_connection = false;  // The client's too, if its response has begun.
};

}  // namespace outrider
