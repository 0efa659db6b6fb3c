// Answers that the proxy gives itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/http/failure.h"
#include "proxy/http/head.h"
#include "proxy/http/stream.h"

namespace outrider {

// A response head with a Date and that Content-Type.
HeadPtr NewResponse(uint16_t status, std::string_view content_type);

// Sends a whole response, adding the length. Returns the size of the body sent.
size_t SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request);

bool IsGrpc(const Head& head);

// Names `failure` in a Proxy-Status field (RFC 9209) and a line of text, or to a gRPC request in a
// trailers-only reply. `request` is null if its head could not be read. Returns the body's size.
size_t SendFailure(Stream& stream, const Head* request, const Failure& failure);

// Ends a gRPC response that has begun.
void SendGrpcFailureTrailers(Stream& stream, const Failure& failure);

}  // namespace outrider
