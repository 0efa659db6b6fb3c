#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/status/statusor.h"
#include "api/identity.pb.h"
#include "control/controller/gate.h"
#include "control/controller/identity/authority.h"
#include "control/controller/identity/call_limiter.h"
#include "metrics/exposition.h"

namespace outrider::controller {

// Limits, answers and counts the calls of api/identity.proto. Any thread may call.
class Certifier {
 public:
  // `authority` outlives this.
  explicit Certifier(const identity::Authority& authority) : authority_(authority) {}

  // It does not block, so a flood is refused before it takes a thread.
  absl::Status Limit(const Caller& caller);

  absl::StatusOr<v1::IssueCertificateResponse> Issue(
      const Gate::SidecarIdentity& pod, const v1::IssueCertificateRequest& request) const;

  // Counts a call by how it has ended.
  void Count(const absl::Status& status);

  void AddMetrics(metrics::Exposition& out) const;

 private:
  enum Outcome : uint8_t { kIssued, kDenied, kMalformed, kLimited, kFailed, kOutcomes };

  const identity::Authority& authority_;
  identity::CallLimiter limiter_;
  std::array<std::atomic<uint64_t>, kOutcomes> counts_ = {};
};

}  // namespace outrider::controller
