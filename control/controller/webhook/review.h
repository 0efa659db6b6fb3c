// Answers one AdmissionReview, with no I/O.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/inject/mesh.h"

namespace outrider::webhook {

enum class Verdict : uint8_t { kMeshed, kSkipped, kRefused };

struct Answer {
  Verdict verdict;
  std::string review;  // In JSON.
};

// `security_level` gives the Pod Security level that a namespace enforces. It fails only if `text`
// is no review of a new pod.
absl::StatusOr<Answer> Review(absl::string_view text, const inject::MeshSettings& settings,
                              absl::FunctionRef<std::string(const std::string&)> security_level);

}  // namespace outrider::webhook
