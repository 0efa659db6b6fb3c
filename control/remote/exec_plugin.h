#pragma once

#include <chrono>
#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/remote/context.h"

namespace outrider::remote {

// A plugin may be waiting for somebody to log in with a browser.
inline constexpr std::chrono::seconds kPluginPatience{300};
inline constexpr size_t kMaxPluginOutput = 1 << 20;

struct IssuedCredentials {
  Credentials credentials;
  absl::Time expiry = absl::InfiniteFuture();
};

// Runs the plugin to its end. It shares our standard error, and our standard input if that is a
// terminal which it may use. An error never holds what it printed.
absl::StatusOr<IssuedCredentials> RunPlugin(const ExecPlugin& plugin,
                                            std::chrono::seconds patience = kPluginPatience);

}  // namespace outrider::remote
