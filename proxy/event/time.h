#pragma once

#include <chrono>

#include "api/options.h"

namespace outrider {

using MonotonicClock = std::chrono::steady_clock;
using MonotonicTime = MonotonicClock::time_point;

inline constexpr MonotonicTime kNever = MonotonicTime::max();

}  // namespace outrider
