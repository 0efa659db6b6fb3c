// The timeouts that fit a drain into a pod's grace period.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace outrider::inject {

inline constexpr char kGrace[] = "terminationGracePeriodSeconds";
inline constexpr int64_t kDefaultGrace = 30;

// kube-proxy syncs once a second, and connections have arrived 1.8 s after a pod's hooks began.
inline constexpr std::chrono::seconds kRoutingLag(2);

// A second each for the last connections, for their requests, and for the application to exit.
inline constexpr std::chrono::seconds kLeastAfterLag(3);

// Options' values by name.
using Assignments = std::map<std::string, std::string>;

// Fills in the drain options that the user has not set, so that the drain accepts connections for
// `lag` or `sleep`, whichever is longer, and ends within `grace`.
absl::Status FitTimeouts(std::chrono::seconds grace, std::chrono::seconds lag,
                         std::chrono::seconds sleep, Assignments& options);

}  // namespace outrider::inject
