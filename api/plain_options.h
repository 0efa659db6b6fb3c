// From messages to the plain data that the proxy reads.
#pragma once

#include <chrono>

#include "api/options.h"
#include "api/options.pb.h"

namespace outrider {

// `message` must be short enough to count in nanoseconds: 292 years.
inline Duration ToPlain(const google::protobuf::Duration& message) {
  return std::chrono::seconds(message.seconds()) + Duration(message.nanos());
}

// `message` must hold every option, each within its bounds. The definition is generated.
Options ToPlain(const v1::Options& message);

}  // namespace outrider
