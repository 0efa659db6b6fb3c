#include "proxy/route/local_reply.h"

#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "proxy/http/status.h"

namespace outrider {
namespace {

bool IsPrintable(char c) { return c >= ' ' && c <= '~'; }

// `details` is a String of RFC 8941 §3.3.3.
std::string ProxyStatus(const Failure& failure) {
  std::string value = "outrider; error=";
  value.append(kErrorTypeNames[static_cast<size_t>(failure.type)]).append("; details=\"");
  for (const char c : failure.detail) {
    if (c == '"' || c == '\\') value += '\\';
    value += IsPrintable(c) ? c : '?';
  }
  return value + '"';
}

std::string_view GrpcStatus(uint16_t status) {
  switch (status) {
    case 408:
    case 504:
      return "4";  // DEADLINE_EXCEEDED
    case 413:
    case 431:
      return "8";  // RESOURCE_EXHAUSTED
    case 404:
    case 501:
      return "12";  // UNIMPLEMENTED
    case 502:
    case 503:
      return "14";  // UNAVAILABLE
    default:
      return "13";  // INTERNAL
  }
}

void AddGrpcStatus(Head& head, const Failure& failure) {
  std::string message;
  for (const char c : failure.detail) {
    if (IsPrintable(c) && c != '%') {
      message += c;
    } else {
      absl::StrAppendFormat(&message, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  head.Add("grpc-status", GrpcStatus(failure.status));
  head.Add("grpc-message", TrimBlanks(message));
  head.Add("Proxy-Status", ProxyStatus(failure));
}

}  // namespace

HeadPtr NewResponse(uint16_t status, std::string_view content_type) {
  HeadPtr head = Head::New();
  head->control().status = status;
  head->Add("Date",
            absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()));
  head->Add("Content-Type", content_type);
  return head;
}

size_t SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request) {
  head.control().content_length = body.size();
  head.Add("Content-Length", std::to_string(body.size()));
  stream.SendHead(head, to_head_request);
  if (to_head_request) return 0;
  Chain bytes(body);
  stream.SendData(bytes, body.size(), /*end=*/true);
  return body.size();
}

bool IsGrpc(const Head& head) {
  constexpr std::string_view kType = "application/grpc";
  const std::string_view type = head.Value(FieldId::kContentType);
  return head.control().version == HttpVersion::k2 &&
         EqualsIgnoringCase(type.substr(0, type.find_first_of("+;")), kType);
}

size_t SendFailure(Stream& stream, const Head* request, const Failure& failure) {
  if (request != nullptr && IsGrpc(*request)) {
    const HeadPtr head = NewResponse(200, "application/grpc");
    AddGrpcStatus(*head, failure);
    stream.SendHead(*head, /*end=*/true);
    return 0;
  }
  const HeadPtr head = NewResponse(failure.status, "text/plain; charset=utf-8");
  head->Add("Proxy-Status", ProxyStatus(failure));
  std::string body(ReasonPhrase(failure.status));
  body.append(": ").append(failure.detail).append("\n");
  return SendResponse(stream, *head, body, request != nullptr && request->method() == "HEAD");
}

void SendGrpcFailureTrailers(Stream& stream, const Failure& failure) {
  const HeadPtr trailers = Head::New();
  AddGrpcStatus(*trailers, failure);
  stream.SendTrailers(*trailers);
}

}  // namespace outrider
