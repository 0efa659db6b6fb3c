// A rollout's steps, each from one status to the next. Nothing here does I/O or reads a clock, and
// nothing is remembered outside the status, so any leader can take the next step.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "api/fleet.pb.h"
#include "control/controller/rollout/policy_set.h"

namespace outrider::rollout {

using Sidecars = std::vector<std::shared_ptr<const v1::Sidecar>>;

// How long a rollout waits for a sidecar that is silent or missing.
inline constexpr absl::Duration kPatience = absl::Seconds(10);

// Within this, sidecars have found a new controller, and followers a new leader.
inline constexpr absl::Duration kGatheringTime = absl::Seconds(6);

inline constexpr int kMaxHistory = 10;
inline constexpr uint32_t kMaxCanaryAttempts = 3;

// What a step may depend on besides the policy itself.
struct Circumstances {
  const PolicySet& policies;
  const Sidecars& sidecars;
  absl::Time now;
  absl::Duration led_for;  // How long this replica has been the leader.

  // The address of a replica whose sidecars the leader cannot see, if there is one. A rollout may
  // then go back, but not on.
  std::string unheard;
};

// `policy` with its next status, which is often the same.
v1::Policy Advance(v1::Policy policy, const Circumstances& circumstances);

// As RollBackPolicy in api/fleet.proto.
absl::StatusOr<v1::Policy> RollBack(v1::Policy policy, uint32_t revision, const std::string& user,
                                    absl::Time now);

}  // namespace outrider::rollout
