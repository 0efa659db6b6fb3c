#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace outrider::process {

// Writes PATH.new to the disk and renames it, so that a reader or a crash finds the old file or the
// new one, whole. The old one may be a running program.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes, mode_t mode);

}  // namespace outrider::process
