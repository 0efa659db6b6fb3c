#include "control/controller/conductor.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/time/clock.h"
#include "control/config/fleet/policy.h"
#include "control/controller/rollout/rollout.h"
#include "control/process/sleep.h"
#include "proxy/log/log.h"

namespace outrider::controller {
namespace {

using Clock = std::chrono::steady_clock;
using Status = v1::PolicyStatus;

constexpr std::chrono::milliseconds kLeadPeriod{50};
constexpr std::chrono::milliseconds kRelayPeriod{200};

// Counts alone are written no more often than this, since pods come and go all the time.
constexpr std::chrono::seconds kRecountPeriod{1};

// If the last leader's node went silent, its sidecars need this long to miss its pings and to find
// another replica, since a Service may at first send them back to the same one.
constexpr std::chrono::seconds kSuccessionTime{20};

std::string WithoutCounts(Status status) {
  status.clear_matched();
  status.clear_updated();
  status.clear_rejected();
  status.clear_history();  // It changes only with the rest.
  return status.SerializeAsString();
}

auto Counts(const Status& status) {
  return std::tuple(status.matched(), status.updated(), status.rejected());
}

}  // namespace

Conductor::Conductor(Store& store, rollout::Roster& roster, LeaderLink& link)
    : store_(store),
      roster_(roster),
      link_(link),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Conductor::Run(const std::stop_token& stop) {
  bool leading = false;
  Clock::time_point led_since;
  Clock::duration handicap{};
  Clock::time_point recounted;
  absl::Status failure;
  while (process::SleepFor(leading ? kLeadPeriod : kRelayPeriod, stop)) {
    const Store::Leader leader = store_.leader();
    if (!leader.is_self || !store_.current()) {
      leading = false;
      if (leader.address.empty()) continue;
      handicap = kSuccessionTime;
      link_.Relay(leader.address, roster_);
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (!std::exchange(leading, true)) led_since = now + handicap;
    std::string unheard;
    for (const auto& [id, address] : leader.followers) {
      if (!roster_.Hears(id, absl::Now())) unheard = address;
    }
    // If that replica turns out to be gone, its sidecars need time to find another.
    if (!unheard.empty()) led_since = std::max(led_since, now);
    const bool recount = now - recounted > kRecountPeriod;
    if (recount) recounted = now;
    const absl::Status status = Lead(absl::FromChrono(now - led_since), unheard, recount);
    if (!status.ok() && status != failure) {
      Log(Severity::kError, "cannot write a status", {{"error", std::string(status.message())}});
    }
    failure = status;
    if (!status.ok()) process::SleepFor(kRecountPeriod, stop);
  }
}

absl::Status Conductor::Lead(absl::Duration led_for, const std::string& unheard, bool recount) {
  absl::Status result;
  std::optional<rollout::Sidecars> sidecars;
  const std::shared_ptr<const rollout::PolicySet> at_start = store_.current();
  for (const v1::Policy* was : at_start->All()) {
    if (!recount && fleet::IsSettled(*was)) continue;
    if (!store_.synced()) break;
    // It has the writes that this pass has made.
    const std::shared_ptr<const rollout::PolicySet> policies = store_.current();
    const v1::Policy* policy = policies->Find(rollout::PolicySet::KeyOf(*was));
    if (policy == nullptr) continue;
    const absl::Time now = absl::Now();
    if (!sidecars) sidecars = roster_.All(now);
    const v1::Policy next =
        rollout::Advance(*policy, {*policies, *sidecars, now, led_for, unheard});
    if (WithoutCounts(next.status()) == WithoutCounts(policy->status()) &&
        (!recount || Counts(next.status()) == Counts(policy->status()))) {
      continue;
    }
    const absl::Status status = PutStatus(*policy, next);
    // An edit or a deletion came first, and the next pass will see it.
    if (!absl::IsAborted(status) && !absl::IsNotFound(status)) result.Update(status);
  }
  return result;
}

absl::Status Conductor::PutStatus(const v1::Policy& before, const v1::Policy& after) {
  absl::Status result = store_.PutStatus(after);
  const Status& status = after.status();
  if (!result.ok() || WithoutCounts(status) == WithoutCounts(before.status())) return result;
  if (status.phase() == Status::Complete &&
      status.stable_revision() != before.status().stable_revision()) {
    ++completed_;
  }
  if (status.phase() == Status::RolledBack) ++rolled_back_;
  const bool failed = status.phase() == Status::RolledBack || status.phase() == Status::Invalid;
  Log(failed ? Severity::kWarning : Severity::kInfo, "rollout",
      {{"namespace", after.metadata().namespace_()},
       {"policy", after.metadata().name()},
       {"phase", fleet::PhaseWord(status.phase())},
       {"detail", fleet::ReadyCondition(status).message()}});
  return result;
}

}  // namespace outrider::controller
