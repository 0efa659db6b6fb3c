// Answers that the proxy gives itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/http/failure.h"
#include "proxy/http/head.h"
#include "proxy/http/stream.h"

namespace outrider {

inline constexpr std::string_view kPlainText = "text/plain; charset=utf-8";

// A response head with a Date and that Content-Type.
HeadPtr NewResponse(uint16_t status, std::string_view content_type = kPlainText);

// Sends a whole response, adding the length. Returns the size of the body sent.
size_t SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request);

// Appends `; name="value"` to a member of Proxy-Status (RFC 9209).
void AppendParameter(std::string& out, std::string_view name, std::string_view value);

// The grpc-status that stands for a failure's status.
uint8_t GrpcStatusFor(uint16_t status);

// Names `failure` in a Proxy-Status field (RFC 9209) and a line of text, or to a gRPC request in a
// trailers-only reply. `request` is null if its head could not be read. Returns the body's size.
// `parameters` go at the end of the field.
size_t SendFailure(Stream& stream, const Head* request, const Failure& failure,
                   std::string_view parameters = "");

// Ends a gRPC response that has begun.
void SendGrpcFailureTrailers(Stream& stream, const Failure& failure,
                             std::string_view parameters = "");

}  // namespace outrider
