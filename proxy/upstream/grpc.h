// What the proxy understands of gRPC's heads (grpc/doc/PROTOCOL-HTTP2.md).
#pragma once

#include <cstdint>
#include <optional>

#include "api/options.h"
#include "proxy/http/head.h"

namespace outrider {

inline constexpr uint8_t kGrpcOk = 0;
inline constexpr uint8_t kGrpcCancelled = 1;
inline constexpr uint8_t kGrpcUnknown = 2;
inline constexpr uint8_t kGrpcUnavailable = 14;

bool IsGrpc(const Head& request);

// From 0 to 16, if `head` has a grpc-status.
std::optional<uint8_t> GrpcStatusIn(const Head& head);

// What a client makes of a stream that is reset with that HTTP/2 code.
uint8_t GrpcStatusForReset(uint32_t code);

// Nothing if the field is absent or malformed, or names more than a year.
std::optional<Duration> GrpcTimeoutOf(const Head& request);
void SetGrpcTimeout(Head& request, Duration timeout);

}  // namespace outrider
