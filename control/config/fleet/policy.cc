#include "control/config/fleet/policy.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "control/config/config_file.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/selector.h"
#include "control/config/quantity.h"
#include "control/config/wording.h"
#include "google/protobuf/util/message_differencer.h"

namespace outrider::fleet {
namespace {

constexpr std::chrono::hours kMaxPause{24};

// A config needs 8 levels, but its `x-` keys may hold anything, and the store must be able to write
// it as JSON some levels further down.
constexpr int kMaxConfigDepth = 16;

int DepthOf(const google::protobuf::Value& json) {
  int below = 0;
  for (const auto& [key, value] : json.struct_value().fields())
    below = std::max(below, DepthOf(value));
  for (const google::protobuf::Value& item : json.list_value().values())
    below = std::max(below, DepthOf(item));
  return json.has_struct_value() || json.has_list_value() ? below + 1 : 0;
}

// RFC 1123, as Kubernetes applies it.
absl::Status ValidateDnsName(absl::string_view name, size_t max_length, absl::string_view marks) {
  const auto legal = [marks](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || absl::StrContains(marks, c);
  };
  if (!name.empty() && name.size() <= max_length && std::ranges::all_of(name, legal) &&
      absl::ascii_isalnum(name.front()) && absl::ascii_isalnum(name.back())) {
    return absl::OkStatus();
  }
  return config::Invalid("must be 1 to ", max_length,
                         " lower-case letters and digits, with any of \"", marks,
                         "\" between them, not ", config::Quoted(name));
}

absl::Status Require(absl::string_view path, const std::string& value, absl::string_view wanted) {
  if (value == wanted) return absl::OkStatus();
  return config::Invalid(path, ": must be ", wanted, ", not ", config::Quoted(value));
}

}  // namespace

absl::StatusOr<Plan> PlanOf(const v1::PolicySpec& spec) {
  const v1::RolloutPlan& given = spec.rollout();
  const absl::StatusOr<Duration> pause =
      config::ParseDuration(given.has_pause() ? given.pause() : "10s");
  if (!pause.ok()) return config::About("spec.rollout.pause", pause.status());
  const Plan plan = {.canary_percent = given.has_canary_percent() ? given.canary_percent() : 10,
                     .pause = *pause,
                     .max_error_rate = given.has_max_error_rate() ? given.max_error_rate() : 0.01};
  if (plan.pause > kMaxPause) {
    return config::Invalid("spec.rollout.pause: must be at most ",
                           config::FormatDuration(kMaxPause));
  }
  if (plan.canary_percent < 1 || plan.canary_percent > 100) {
    return config::Invalid("spec.rollout.canaryPercent: must be from 1 to 100, not ",
                           plan.canary_percent);
  }
  if (!(plan.max_error_rate >= 0 && plan.max_error_rate <= 1)) {
    return config::Invalid(
        "spec.rollout.maxErrorRate: must be a share from 0 to 1, such as 0.01 for 1%, ", "not ",
        plan.max_error_rate);
  }
  return plan;
}

absl::StatusOr<v1::Config> ParsePolicyConfig(const std::string& json) {
  const absl::StatusOr<config::ConfigFile> file = config::ConfigFile::Parse("", json);
  if (file.ok()) return file->config();
  const absl::string_view error = file.status().message();
  return config::Invalid(absl::StartsWith(error, ":") ? error.substr(error.find(' ') + 1) : error);
}

absl::Status ValidateNamespace(absl::string_view name) { return ValidateDnsName(name, 63, "-"); }

absl::Status ValidateObjectName(absl::string_view name) { return ValidateDnsName(name, 253, "-."); }

absl::Status ValidateSpec(const v1::PolicySpec& spec) {
  if (!spec.has_selector()) {
    return config::Invalid("spec: needs a selector; {} picks every sidecar in the namespace");
  }
  if (!spec.has_config()) return config::Invalid("spec: needs a config");
  for (const auto& [key, value] : spec.config().fields()) {
    if (DepthOf(value) < kMaxConfigDepth) continue;
    return config::Invalid("spec.config: ", config::Quoted(key), " is nested more than ",
                           kMaxConfigDepth, " deep");
  }
  if (ToJson(spec).size() > kMaxSpecBytes) {
    return config::Invalid("spec: is larger than ", config::FormatSize(kMaxSpecBytes),
                           "; split the policy");
  }
  absl::Status status = config::About("spec.selector", ValidateSelector(spec.selector()));
  status.Update(PlanOf(spec).status());
  status.Update(config::About("spec.config", ParsePolicyConfig(ToJson(spec.config())).status()));
  return status;
}

absl::Status ValidatePolicy(const v1::Policy& policy) {
  const v1::PolicyMetadata& metadata = policy.metadata();
  absl::Status status = Require("kind", policy.kind(), kPolicyKind);
  status.Update(Require("apiVersion", policy.api_version(), kPolicyApiVersion));
  status.Update(config::About("metadata.name", ValidateObjectName(metadata.name())));
  status.Update(config::About("metadata.namespace", ValidateNamespace(metadata.namespace_())));
  for (const auto& [key, value] : metadata.labels()) {
    status.Update(config::About("metadata.labels", ValidateLabel(key, value)));
  }
  status.Update(ValidateSpec(policy.spec()));
  return status;
}

bool SameSpec(const v1::PolicySpec& a, const v1::PolicySpec& b) {
  return google::protobuf::util::MessageDifferencer::Equals(a, b);
}

const v1::PolicyRevision* FindRevision(const v1::PolicyStatus& status, uint32_t number) {
  for (const v1::PolicyRevision& revision : status.history()) {
    if (revision.number() == number) return &revision;
  }
  return nullptr;
}

const v1::PolicyCondition& ReadyCondition(const v1::PolicyStatus& status) {
  return status.conditions().empty() ? v1::PolicyCondition::default_instance()
                                     : status.conditions(0);
}

bool IsSettled(const v1::Policy& policy) {
  return policy.status().observed_generation() == policy.metadata().generation() &&
         policy.status().candidate_revision() == 0;
}

std::string PhaseWord(v1::PolicyStatus::Phase phase) {
  if (phase == v1::PolicyStatus::RolledBack) return "rolled_back";
  return absl::AsciiStrToLower(v1::PolicyStatus::Phase_Name(phase));
}

}  // namespace outrider::fleet
