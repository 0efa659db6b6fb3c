// What signals mean to a process that serves, whether proxy or controller.
#pragma once

#include <chrono>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace outrider::process {

// Keeps SIGTERM, SIGINT, SIGHUP and SIGUSR1 for `WaitForSignal`, and ignores SIGPIPE, SIGXFSZ and
// SIGUSR2. A thread that was started earlier would still take the signals.
void BlockServeSignals();

// Returns the next signal, or -1 if none came within `limit`.
int WaitForSignal(std::optional<std::chrono::milliseconds> limit = std::nullopt);

// Whether it is SIGTERM or SIGINT.
bool IsStop(int signal);

// Runs `serve` with the signals blocked, and then gives the log a moment to be written.
absl::Status RunAsServer(absl::FunctionRef<absl::Status()> serve);

}  // namespace outrider::process
