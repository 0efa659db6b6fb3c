#include "control/controller/rollout/rollout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/plain_options.h"
#include "control/config/fleet/policy.h"
#include "control/config/fleet/selector.h"
#include "control/config/quantity.h"
#include "control/controller/rollout/assignment.h"

namespace outrider::rollout {
namespace {

using Status = v1::PolicyStatus;

// A canary is failed before its pause is over only if it has at least this many errors.
constexpr uint64_t kMinEarlyErrors = 5;

// The `Ready` condition's reasons that later steps go by.
constexpr char kUntried[] = "Untried";
constexpr char kRejected[] = "Rejected";
constexpr char kUnheard[] = "ReplicaUnheard";

// Whether the rollout completed with no sidecar to try it on, and the first sidecars that connected
// then rejected the revision.
bool IsRejectedLate(const Status& status) {
  return status.phase() == Status::Invalid && fleet::ReadyCondition(status).reason() == kRejected;
}

std::string StableName(const Status& status) {
  if (status.stable_revision() == 0) return "no revision";
  return absl::StrCat("revision ", status.stable_revision());
}

void Enter(Status& status, Status::Phase phase, const std::string& reason,
           const std::string& message, absl::Time now) {
  if (status.phase() != phase) status.mutable_since()->set_seconds(absl::ToUnixSeconds(now));
  status.set_phase(phase);
  if (status.conditions().empty()) status.add_conditions()->set_type("Ready");
  v1::PolicyCondition& ready = *status.mutable_conditions(0);
  const char* truth = phase == Status::Complete ? "True" : "False";
  if (ready.status() != truth) {
    ready.mutable_last_transition_time()->set_seconds(absl::ToUnixSeconds(now));
  }
  ready.set_status(truth);
  ready.set_reason(reason);
  ready.set_message(message);
  ready.set_observed_generation(status.observed_generation());
}

void Record(Status& status, uint32_t number, Status::Phase outcome, const std::string& message) {
  for (v1::PolicyRevision& revision : *status.mutable_history()) {
    if (revision.number() != number) continue;
    revision.set_outcome(outcome);
    revision.set_message(message);
  }
}

void EndCandidacy(Status& status, Status::Phase outcome, const std::string& message) {
  Record(status, status.candidate_revision(), outcome, message);
  status.clear_candidate_revision();
  status.clear_canary_threshold();
  status.clear_canaries();
  status.clear_attempts();
}

void Abandon(Status& status, const std::string& reason, const std::string& cause, absl::Time now) {
  EndCandidacy(status, Status::RolledBack, cause);
  Enter(status, Status::RolledBack, reason,
        absl::StrCat(cause, "; ", StableName(status), " is in force until the spec is edited"),
        now);
}

double ErrorRate(const v1::RequestTally& tally) {
  if (tally.requests() == 0) return 0;
  return std::min(1.0, static_cast<double>(tally.errors()) / static_cast<double>(tally.requests()));
}

// An application that always fails a share of its requests does so unevenly, so a rise counts only
// beyond three standard errors of that share. With no errors before, the limit is exact.
bool HasRisen(const v1::RequestTally& before, const v1::RequestTally& during, double limit) {
  const double usual = ErrorRate(before);
  const auto inverse = [](uint64_t n) { return n == 0 ? 0 : 1 / static_cast<double>(n); };
  const double variance =
      usual * (1 - usual) * (inverse(before.requests()) + inverse(during.requests()));
  return ErrorRate(during) - usual > limit + 3 * std::sqrt(variance);
}

// Works out one policy's next status, for one call of Advance.
class Step {
 public:
  Step(v1::Policy& policy, const Circumstances& circumstances)
      : policy_(policy), status_(*policy.mutable_status()), world_(circumstances) {}

  void Take() {
    // A revision that is spreading finishes before an edit is read. Otherwise the edit would take
    // it back from most sidecars.
    if (status_.observed_generation() != policy_.metadata().generation() &&
        status_.phase() != Status::Spreading) {
      Admit();
    }
    const uint32_t expected = status_.matched();
    Survey();
    const v1::PolicyRevision* candidate =
        fleet::FindRevision(status_, status_.candidate_revision());
    // Sidecars that serve may have connected since.
    if (fleet::ReadyCondition(status_).reason() == kInvalidFirstSpec) {
      const absl::Status valid = CheckSpec();
      // A newer release may read what an older one could not.
      return valid.ok() ? Admit() : EnterInvalid(valid);
    }
    if (candidate == nullptr) return Confirm();
    const absl::StatusOr<fleet::Plan> plan = fleet::PlanOf(candidate->spec());
    if (!plan.ok()) {
      Abandon(status_, "InvalidSpec", std::string(plan.status().message()), world_.now);
    } else if (status_.phase() == Status::Pending) {
      if (SeesAll()) Begin(*plan);
    } else if (culprit_ != nullptr) {
      Abandon(
          status_, culprit_->outdated() ? "SidecarOutdated" : kRejected,
          absl::StrCat(culprit_->name(), " rejected ", Candidate(), ": ", culprit_->rejection()),
          world_.now);
    } else if (status_.phase() == Status::Canary) {
      Judge(*plan);
    } else {
      Spread(expected);
    }
    if (status_.candidate_revision() != 0) ExplainDelay();
    if (status_.phase() == Status::RolledBack) Survey();
  }

 private:
  std::string Candidate() const { return absl::StrCat("revision ", status_.candidate_revision()); }

  bool SeesAll() const { return world_.unheard.empty(); }

  void ExplainDelay() {
    if (!SeesAll()) {
      Enter(status_, status_.phase(), kUnheard,
            absl::StrCat(Candidate(), " waits, since the leader does not hear from the replica at ",
                         world_.unheard, " about its sidecars"),
            world_.now);
    } else if (fleet::ReadyCondition(status_).reason() == kUnheard) {
      Enter(status_, status_.phase(), "Progressing", Candidate() + " goes on", world_.now);
    }
  }

  // Whether to stop waiting for silent sidecars: the phase is older than `time` plus kPatience, and
  // this replica has led for kPatience.
  bool HasWaited(absl::Duration time = {}) const {
    return SeesAll() && world_.led_for > kPatience &&
           world_.now - absl::FromUnixSeconds(status_.since().seconds()) > time + kPatience;
  }

  absl::Status CheckSpec() const {
    const absl::Status read = world_.policies.SpecError(PolicySet::KeyOf(policy_));
    return read.ok() ? fleet::ValidateSpec(policy_.spec()) : read;
  }

  // A first spec may have come with the workload that it is to guard, which must not start without
  // it. Where sidecars already serve without it, stopping new ones would protect nothing.
  void EnterInvalid(const absl::Status& fault) {
    const auto serves = [this](const auto& sidecar) {
      return !sidecar->awaiting_policies() &&
             sidecar->namespace_() == policy_.metadata().namespace_() &&
             fleet::Matches(policy_.spec().selector(), sidecar->labels());
    };
    if (status_.stable_revision() == 0 && std::ranges::none_of(world_.sidecars, serves)) {
      return Enter(status_, Status::Invalid, kInvalidFirstSpec,
                   absl::StrCat(fault.message(),
                                "; a sidecar that starts serves nothing until that is mended"),
                   world_.now);
    }
    Enter(status_, Status::Invalid, "InvalidSpec",
          absl::StrCat(fault.message(), "; ", StableName(status_), " is in force"), world_.now);
  }

  void Admit() {
    EndCandidacy(status_, Status::Superseded, "");
    status_.set_observed_generation(policy_.metadata().generation());
    if (const absl::Status valid = CheckSpec(); !valid.ok()) return EnterInvalid(valid);
    auto& history = *status_.mutable_history();
    const uint32_t last = history.empty() ? 0 : history.rbegin()->number();
    if (history.size() >= kMaxHistory) {
      history.erase(history.begin() + (history[0].number() == status_.stable_revision() ? 1 : 0));
    }
    v1::PolicyRevision& revision = *history.Add();
    revision.set_number(std::max(last + 1, policy_.metadata().generation()));
    *revision.mutable_spec() = policy_.spec();
    revision.mutable_time()->set_seconds(absl::ToUnixSeconds(world_.now));
    revision.set_outcome(Status::Pending);
    status_.set_candidate_revision(revision.number());
    Enter(status_, Status::Pending, "Waiting", "", world_.now);
  }

  void Survey() {
    const uint32_t candidate = status_.candidate_revision();
    const v1::PolicyRevision* target =
        fleet::FindRevision(status_, candidate != 0 ? candidate : status_.stable_revision());
    concerned_.clear();
    updated_.clear();
    std::vector<const v1::Sidecar*> rejecting;
    for (const auto& sidecar : world_.sidecars) {
      if (!Concerns(policy_, *sidecar)) continue;
      concerned_.push_back(sidecar.get());
      const uint32_t due = Picks(target, *sidecar) ? target->number() : 0;
      if (NumberIn(sidecar->offered(), policy_) != due) continue;
      (sidecar->rejection().empty() ? updated_ : rejecting).push_back(sidecar.get());
    }
    // One sidecar that takes no config at all must not veto every rollout.
    const bool unanimous = static_cast<size_t>(std::ranges::count_if(concerned_, [](auto* sidecar) {
                             return !sidecar->rejection().empty();
                           })) == concerned_.size();
    for (const v1::Sidecar* sidecar : rejecting) {
      if (unanimous || !sidecar->rejected_before()) culprit_ = sidecar;
    }
    status_.set_matched(concerned_.size());
    status_.set_updated(updated_.size());
    status_.set_rejected(rejecting.size());
  }

  // Rollouts that share a sidecar take turns, so that errors are blamed on the rollout that caused
  // them.
  void Begin(const fleet::Plan& plan) {
    for (const auto& [name, other] : world_.policies.In(policy_.metadata().namespace_())) {
      const Status::Phase phase = other->policy.status().phase();
      if (name == policy_.metadata().name()) continue;
      if (phase != Status::Canary && phase != Status::Spreading) continue;
      for (const v1::Sidecar* sidecar : concerned_) {
        if (!Concerns(other->policy, *sidecar)) continue;
        return Enter(status_, Status::Pending, "Waiting",
                     absl::StrCat(Candidate(), " waits for the rollout of ", name), world_.now);
      }
    }
    // Sidecars that do not serve yet have nothing to lose by a first revision, and a rollback would
    // make them serve without it.
    const bool needs_trial = std::ranges::any_of(concerned_, [this](const v1::Sidecar* sidecar) {
      return status_.stable_revision() != 0 || !sidecar->awaiting_policies();
    });
    if (needs_trial) return PickCanaries(plan);
    if (world_.led_for > kGatheringTime) return Finish();
    Enter(status_, Status::Pending, "Waiting", Candidate() + " waits for sidecars to connect",
          world_.now);
  }

  static bool IsFit(const v1::Sidecar& sidecar) {
    return sidecar.ready() && sidecar.rejection().empty();
  }

  enum class Pick : bool { kAny, kBusy };

  // Picks the canaries. A later attempt keeps the earlier ones and adds more.
  void PickCanaries(const fleet::Plan& plan, Pick pick = Pick::kAny) {
    std::vector<uint32_t> fit;
    std::vector<uint32_t> unfit;
    for (const v1::Sidecar* sidecar : concerned_) {
      if (IsCanary(policy_, *sidecar)) continue;
      // A sidecar that started with the candidate has no earlier error rate to compare with.
      const bool is_fit = IsFit(*sidecar) &&
                          NumberIn(sidecar->offered(), policy_) != status_.candidate_revision() &&
                          (pick == Pick::kAny || sidecar->busy());
      (is_fit ? fit : unfit).push_back(CanaryHash(policy_, *sidecar));
    }
    std::vector<uint32_t>& hashes = fit.empty() ? unfit : fit;
    if (!hashes.empty()) {
      std::ranges::sort(hashes);
      status_.set_canaries((hashes.size() * plan.canary_percent + 99) / 100);
      status_.set_canary_threshold(hashes[status_.canaries() - 1]);
    }
    status_.set_attempts(status_.attempts() + 1);
    status_.mutable_since()->set_seconds(absl::ToUnixSeconds(world_.now));
    Enter(status_, Status::Canary, "Progressing",
          absl::StrCat(Candidate(), " is on trial at ", status_.canaries(), " of ",
                       concerned_.size(), " sidecars for ", config::FormatDuration(plan.pause)),
          world_.now);
  }

  // Whether a fit sidecar has requests, among the canaries or else among the rest.
  bool HasBusy(bool canary) const {
    return std::ranges::any_of(concerned_, [&](const v1::Sidecar* sidecar) {
      return sidecar->busy() && IsFit(*sidecar) && IsCanary(policy_, *sidecar) == canary;
    });
  }

  void Judge(const fleet::Plan& plan) {
    v1::RequestTally before;
    v1::RequestTally during;
    uint32_t trying = 0;
    uint32_t done = 0;
    bool busy_one_is_done = false;
    for (const v1::Sidecar* sidecar : updated_) {
      if (!sidecar->has_trial() || !IsCanary(policy_, *sidecar)) continue;
      const v1::Trial& trial = sidecar->trial();
      fleet::AddTally(trial.before(), before);
      fleet::AddTally(trial.during(), during);
      ++trying;
      if (ToPlain(trial.duration()) < plan.pause) continue;
      ++done;
      busy_one_is_done = busy_one_is_done || sidecar->busy();
      // A pod that is not ready gets no requests, and so would show no errors.
      if (trial.ready_before() && !sidecar->ready() &&
          sidecar->phase() == v1::DRAIN_PHASE_SERVING) {
        return Abandon(status_, "NotReady",
                       absl::StrCat(sidecar->name(), " stopped being ready with ", Candidate()),
                       world_.now);
      }
    }
    // A canary that is away for a moment, as when it reconnects, is not lost before the pause ends.
    const absl::Duration pause = absl::FromChrono(plan.pause);
    const absl::Duration allowance =
        trying > 0 ? pause : std::max(pause - kPatience, absl::ZeroDuration());
    const bool has_busy_canary = HasBusy(/*canary=*/true);
    const bool all_done = done >= status_.canaries() && (busy_one_is_done || !has_busy_canary);
    const bool is_over = SeesAll() && (all_done || (done > 0 && HasWaited(pause)));
    if ((is_over || during.errors() >= kMinEarlyErrors) &&
        HasRisen(before, during, plan.max_error_rate)) {
      Abandon(status_, "ErrorRate",
              absl::StrFormat("the canaries' error rate rose from %.1f%% to %.1f%% with %s "
                              "(%d of %d requests)",
                              100 * ErrorRate(before), 100 * ErrorRate(during), Candidate(),
                              during.errors(), during.requests()),
              world_.now);
    } else if (is_over && during.requests() == 0 && !has_busy_canary && HasBusy(/*canary=*/false) &&
               status_.attempts() < kMaxCanaryAttempts) {
      // Canaries without requests have shown nothing of what the others would suffer.
      PickCanaries(plan, Pick::kBusy);
    } else if (is_over) {
      Enter(status_, Status::Spreading, "Progressing",
            Candidate() + " passed its trial, and is going to the rest", world_.now);
    } else if (done == 0 && HasWaited(allowance)) {
      if (status_.attempts() < kMaxCanaryAttempts) return PickCanaries(plan);
      Abandon(status_, "CanariesLost",
              absl::StrCat("the canaries of ", Candidate(), " fell silent or went away ",
                           kMaxCanaryAttempts, " times"),
              world_.now);
    }
  }

  // `expected` is how many were connected at the last step, which may have been another leader's.
  void Spread(uint32_t expected) {
    if (world_.led_for <= kPatience) status_.set_matched(std::max(expected, status_.matched()));
    const bool all_answered = status_.updated() + status_.rejected() >= status_.matched();
    if ((SeesAll() && all_answered) || HasWaited()) Finish();
  }

  void Finish() {
    status_.set_stable_revision(status_.candidate_revision());
    EndCandidacy(status_, Status::Complete, "");
    if (status_.phase() != Status::Pending) return EnterRolledOut();
    Enter(status_, Status::Complete, kUntried,
          StableName(status_) + " is in force, but no sidecar has tried it yet", world_.now);
  }

  void EnterRolledOut() {
    Enter(status_, Status::Complete, "RolledOut", StableName(status_) + " is in force", world_.now);
  }

  // A revision that completed with no sidecar to try it on is judged by the first that connect. If
  // they reject it, it stays in force, since otherwise they would serve without the policy.
  void Confirm() {
    const bool is_untried = fleet::ReadyCondition(status_).reason() == kUntried;
    if (!updated_.empty() && (is_untried || IsRejectedLate(status_))) {
      EnterRolledOut();
    } else if (is_untried && culprit_ != nullptr) {
      Enter(status_, Status::Invalid, kRejected,
            absl::StrCat(culprit_->name(), " rejected its policies, ", StableName(status_),
                         " among them: ", culprit_->rejection(),
                         "; a sidecar that starts serves nothing until that is mended"),
            world_.now);
    }
  }

  v1::Policy& policy_;
  Status& status_;
  const Circumstances& world_;
  std::vector<const v1::Sidecar*> concerned_;
  std::vector<const v1::Sidecar*> updated_;
  const v1::Sidecar* culprit_ = nullptr;
};

}  // namespace

v1::Policy Advance(v1::Policy policy, const Circumstances& circumstances) {
  Step(policy, circumstances).Take();
  return policy;
}

absl::StatusOr<v1::Policy> RollBack(v1::Policy policy, uint32_t revision, const std::string& user,
                                    absl::Time now) {
  Status& status = *policy.mutable_status();
  // An edit that the leader has not seen yet is taken back with the rest.
  const bool in_rollout = !fleet::IsSettled(policy);
  // An operator may ask for a rollback just after the automatic one. That must not undo the good
  // revision as well.
  if (revision == 0 && !in_rollout && status.phase() != Status::Complete &&
      !IsRejectedLate(status) && fleet::ReadyCondition(status).reason() != "Requested") {
    return absl::FailedPreconditionError(
        absl::StrCat(policy.metadata().name(), " is rolled back already, and ", StableName(status),
                     " is in force; --to REVISION goes further back"));
  }
  uint32_t target = in_rollout && revision == 0 ? status.stable_revision() : 0;
  for (const v1::PolicyRevision& each : status.history()) {
    const bool is_wanted = revision != 0 ? each.number() == revision
                                         : !in_rollout && each.number() < status.stable_revision();
    if (is_wanted && each.outcome() == Status::Complete) target = each.number();
  }
  if (target == 0 && (revision != 0 || !in_rollout)) {
    return absl::FailedPreconditionError(absl::StrCat(
        policy.metadata().name(), " has no ",
        revision != 0 ? absl::StrCat("revision ", revision) : "earlier revision",
        " that completed its rollout; see \"outrider fleet history\", or delete the policy"));
  }
  const std::string cause = "rolled back by " + user;
  if (target != status.stable_revision()) {
    Record(status, status.stable_revision(), Status::RolledBack, cause);
  }
  status.set_observed_generation(policy.metadata().generation());
  status.set_stable_revision(target);
  status.clear_updated();
  status.clear_rejected();
  Abandon(status, "Requested", cause, now);
  return policy;
}

}  // namespace outrider::rollout
