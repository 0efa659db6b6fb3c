#pragma once

#include "absl/functional/any_invocable.h"

namespace outrider::files {

// Runs `job` on one of the process's few threads for calls that may wait for a disk. They start as
// they are needed, and nothing ever waits for them to end. False if none could be started.
[[nodiscard]] bool RunOnHelperThread(absl::AnyInvocable<void()> job);

}  // namespace outrider::files
