#include "proxy/route/local_reply.h"

#include <string>

#include "absl/strings/str_format.h"
#include "proxy/http/own_response.h"
#include "proxy/http/status.h"
#include "proxy/upstream/grpc.h"

namespace outrider {
namespace {

bool IsPrintable(char c) { return c >= ' ' && c <= '~'; }

std::string ProxyStatus(const Failure& failure, std::string_view parameters) {
  std::string value = "outrider; error=";
  value.append(kErrorTypeNames[static_cast<size_t>(failure.type)]);
  AppendParameter(value, "details", failure.detail);
  return value.append(parameters);
}

void AddGrpcStatus(Head& head, const Failure& failure, std::string_view parameters) {
  std::string message;
  for (const char c : failure.detail) {
    if (IsPrintable(c) && c != '%') {
      message += c;
    } else {
      absl::StrAppendFormat(&message, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  head.Add("grpc-status", std::to_string(GrpcStatusFor(failure.status)));
  head.Add("grpc-message", TrimBlanks(message));
  head.Add("Proxy-Status", ProxyStatus(failure, parameters));
}

}  // namespace

HeadPtr NewResponse(uint16_t status, std::string_view content_type) {
  HeadPtr head = NewDatedResponse(status);
  head->Add("Content-Type", content_type);
  return head;
}

size_t SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request) {
  AddContentLength(head, body.size());
  stream.SendHead(head, to_head_request || body.empty());
  if (to_head_request || body.empty()) return 0;
  Chain bytes(body);
  stream.SendData(bytes, body.size(), /*end=*/true);
  return body.size();
}

// A String of RFC 8941 §3.3.3.
void AppendParameter(std::string& out, std::string_view name, std::string_view value) {
  out.append("; ").append(name).append("=\"");
  for (const char c : value) {
    if (c == '"' || c == '\\') out += '\\';
    out += IsPrintable(c) ? c : '?';
  }
  out += '"';
}

uint8_t GrpcStatusFor(uint16_t status) {
  switch (status) {
    case Failure::kClientGone:
      return kGrpcCancelled;
    case 408:
    case 504:
      return kGrpcDeadlineExceeded;
    case 403:
      return 7;  // PERMISSION_DENIED
    case 413:
    case 431:
      return 8;  // RESOURCE_EXHAUSTED
    case 404:
    case 501:
      return 12;  // UNIMPLEMENTED
    case 502:
    case 503:
      return kGrpcUnavailable;
    default:
      return kGrpcInternal;
  }
}

size_t SendFailure(Stream& stream, const Head* request, const Failure& failure,
                   std::string_view parameters) {
  if (request != nullptr && IsGrpc(*request)) {
    const HeadPtr head = NewResponse(200, "application/grpc");
    AddGrpcStatus(*head, failure, parameters);
    stream.SendHead(*head, /*end=*/true);
    return 0;
  }
  const HeadPtr head = NewResponse(failure.status);
  head->Add("Proxy-Status", ProxyStatus(failure, parameters));
  std::string body(ReasonPhrase(failure.status));
  body.append(": ").append(failure.detail).append("\n");
  return SendResponse(stream, *head, body, request != nullptr && request->method() == "HEAD");
}

void SendGrpcFailureTrailers(Stream& stream, const Failure& failure, std::string_view parameters) {
  const HeadPtr trailers = Head::New();
  AddGrpcStatus(*trailers, failure, parameters);
  stream.SendTrailers(*trailers);
}

}  // namespace outrider
