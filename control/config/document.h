// Reads the YAML, and so the JSON, of configs and policies, with the limits that each has.
#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/yaml/node.h"

namespace outrider::config {

// Each holds for a config as written, and with its aliases expanded.
inline constexpr size_t kMaxDocumentBytes = 4 << 20;
inline constexpr size_t kMaxDocumentNodes = 500'000;

// The one document of a config. An error's message begins with "LINE:COLUMN: ".
absl::StatusOr<yaml::Node> ParseDocument(absl::string_view text);

// The documents of a stream of Kubernetes objects that are not empty. The stream has the larger
// limits of control/yaml/reader.h, and may have any tag. Errors are as above.
absl::StatusOr<std::vector<yaml::Node>> ParseDocuments(absl::string_view text);

}  // namespace outrider::config
