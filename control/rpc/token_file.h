#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace outrider::rpc {

// The bearer token in a file. Call this for each use, since the kubelet replaces the file.
absl::StatusOr<std::string> ReadToken(const std::string& path);

}  // namespace outrider::rpc
