// The rules of api/fleet_policy.proto.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "api/config.pb.h"
#include "api/fleet_policy.pb.h"
#include "api/options.h"

namespace outrider::fleet {

inline constexpr char kPolicyApiVersion[] = "outrider.internal/v1alpha1";
inline constexpr char kPolicyKind[] = "ProxyPolicy";
inline constexpr char kDefaultNamespace[] = "default";
inline constexpr char kControllerNamespace[] = "outrider-system";

// As JSON. A status holds ten of them, and etcd takes 1.5 MiB.
inline constexpr size_t kMaxSpecBytes = 100 << 10;

// A RolloutPlan with its defaults filled in.
struct Plan {
  int canary_percent;
  Duration pause;
  double max_error_rate;
};

absl::StatusOr<Plan> PlanOf(const v1::PolicySpec& spec);

// Reads a policy's config as a config file is read. Errors name no line.
absl::StatusOr<v1::Config> ParsePolicyConfig(const std::string& json);

absl::Status ValidateNamespace(absl::string_view name);
absl::Status ValidateObjectName(absl::string_view name);

// Errors are InvalidArgument, and begin with a path such as `spec.selector`.
absl::Status ValidateSpec(const v1::PolicySpec& spec);
absl::Status ValidatePolicy(const v1::Policy& policy);

bool SameSpec(const v1::PolicySpec& a, const v1::PolicySpec& b);

// Null if the history has none of that number, as for zero.
const v1::PolicyRevision* FindRevision(const v1::PolicyStatus& status, uint32_t number);

// Empty until the controller has seen the policy.
const v1::PolicyCondition& ReadyCondition(const v1::PolicyStatus& status);

// Whether the controller has seen the spec, and is done with it.
bool IsSettled(const v1::Policy& policy);

// `rolled_back` for RolledBack.
std::string PhaseWord(v1::PolicyStatus::Phase phase);

}  // namespace outrider::fleet
