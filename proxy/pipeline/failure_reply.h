// How the proxy tells a client of a failure.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/http/failure.h"
#include "proxy/http/head.h"
#include "proxy/pipeline/reply.h"

namespace outrider::pipeline {

// Appends `; name="value"` to a member of Proxy-Status (RFC 9209).
void AppendParameter(std::string& out, std::string_view name, std::string_view value);

// The grpc-status that stands for a failure's status.
uint8_t GrpcStatusFor(uint16_t status);

// Names `failure` in a Proxy-Status field and a line of text, or for `grpc` in a head with a
// grpc-status. `parameters` go at the end of the field.
Reply ReplyFor(const Failure& failure, bool grpc, std::string_view parameters = "");

// The same for a gRPC response that has begun.
HeadPtr GrpcTrailersFor(const Failure& failure, std::string_view parameters);

}  // namespace outrider::pipeline
