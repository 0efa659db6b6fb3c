// What a proxy did between two readings of its metrics.
#pragma once

#include <chrono>

#include "api/control.pb.h"
#include "metrics/exposition.h"

namespace outrider::sidecar {

struct Reading {
  metrics::Exposition metrics;
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

v1::GetProfileResponse ProfileBetween(const Reading& start, const Reading& end);
v1::WatchActivityResponse ActivityBetween(const Reading& start, const Reading& end);

}  // namespace outrider::sidecar
