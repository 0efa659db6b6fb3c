// The messages of grpc.health.v1.Health/Check, as far as a client needs them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace outrider::upstream {

inline constexpr std::string_view kGrpcHealthPath = "/grpc.health.v1.Health/Check";

// A framed HealthCheckRequest, whose field 1 is the service.
inline std::string GrpcHealthRequest(std::string_view service) {
  std::string message = "\x0a";
  size_t size = service.size();
  for (; size >= 0x80; size >>= 7) message += static_cast<char>(size | 0x80);
  message.append(1, static_cast<char>(size)).append(service);
  const std::string prefix = {0, 0, 0, static_cast<char>(message.size() >> 8),
                              static_cast<char>(message.size())};
  return prefix + message;
}

// A HealthCheckResponse's field 1 is its status, and SERVING is 1.
inline bool SaysServing(std::string_view body) {
  // A byte says whether the message is compressed, and then four give its size.
  constexpr size_t kPrefixSize = 5;
  return body.size() > kPrefixSize && body.substr(kPrefixSize, 2) == "\x08\x01";
}

}  // namespace outrider::upstream
