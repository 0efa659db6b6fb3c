// Between messages and the plain data that the proxy reads.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "api/options.h"
#include "api/options.pb.h"

namespace outrider {

// One too long to count in nanoseconds becomes a couple of centuries.
inline Duration ToPlain(const google::protobuf::Duration& message) {
  constexpr int64_t kMaxSeconds = 9'000'000'000;
  return std::chrono::seconds(std::clamp(message.seconds(), -kMaxSeconds, kMaxSeconds)) +
         Duration(message.nanos());
}

inline google::protobuf::Duration ToMessage(Duration duration) {
  google::protobuf::Duration message;
  message.set_seconds(duration / std::chrono::seconds(1));
  message.set_nanos(static_cast<int32_t>((duration % std::chrono::seconds(1)).count()));
  return message;
}

inline Rate ToPlain(const v1::Rate& message) {
  return {message.count(), ToPlain(message.period())};
}

// `message` must hold every option, each within its bounds. The definition is generated.
Options ToPlain(const v1::Options& message);

}  // namespace outrider
