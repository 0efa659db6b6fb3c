#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace outrider::rpc {

// The bearer token in a file. Call this for each use, since the kubelet replaces the file.
absl::StatusOr<std::string> ReadToken(const std::string& path);

using TokenSource = std::function<absl::StatusOr<std::string>()>;

// Reads the file now, and returns what gives its token from then on. That reads a regular file
// again each time, since the kubelet replaces tokens. A pipe, as from `<(...)`, gives one only
// once.
absl::StatusOr<TokenSource> FollowToken(const std::string& path);

}  // namespace outrider::rpc
