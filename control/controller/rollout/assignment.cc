#include "control/controller/rollout/assignment.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/fleet/policy.h"
#include "control/config/fleet/selector.h"

namespace outrider::rollout {
namespace {

std::string ReasonToWait(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  const v1::PolicyStatus& status = policy.status();
  if (!sidecar.awaiting_policies() || status.stable_revision() != 0 ||
      !fleet::Matches(policy.spec().selector(), sidecar.labels())) {
    return "";
  }
  const std::string& name = policy.metadata().name();
  if (status.observed_generation() != policy.metadata().generation()) {
    return "the leading controller has yet to read the policy " + name;
  }
  const v1::PolicyCondition& ready = fleet::ReadyCondition(status);
  if (ready.reason() != kInvalidFirstSpec) return "";
  return absl::StrCat("the policy ", name, " is invalid: ", ready.message());
}

}  // namespace

// FNV-1a.
uint32_t CanaryHash(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  uint32_t hash = 2166136261;
  for (const std::string* text : {&sidecar.instance_id(), &policy.metadata().uid()}) {
    for (const char c : *text) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  }
  return hash;
}

bool Picks(const v1::PolicyRevision* revision, const v1::Sidecar& sidecar) {
  return revision != nullptr && fleet::Matches(revision->spec().selector(), sidecar.labels());
}

bool Concerns(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  const v1::PolicyStatus& status = policy.status();
  return policy.metadata().namespace_() == sidecar.namespace_() &&
         (Picks(fleet::FindRevision(status, status.candidate_revision()), sidecar) ||
          Picks(fleet::FindRevision(status, status.stable_revision()), sidecar));
}

bool IsCanary(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  return policy.status().phase() == v1::PolicyStatus::Canary &&
         CanaryHash(policy, sidecar) <= policy.status().canary_threshold() &&
         Concerns(policy, sidecar);
}

const v1::PolicyRevision* RevisionFor(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  const v1::PolicyStatus& status = policy.status();
  // A sidecar that starts during a policy's first rollout has no earlier revision to be guarded by,
  // so it gets the candidate, and keeps it.
  const bool starts_with_it = status.stable_revision() == 0 &&
                              (sidecar.awaiting_policies() ||
                               NumberIn(sidecar.offered(), policy) == status.candidate_revision());
  const bool is_due =
      status.phase() == v1::PolicyStatus::Spreading || IsCanary(policy, sidecar) || starts_with_it;
  return fleet::FindRevision(status,
                             is_due ? status.candidate_revision() : status.stable_revision());
}

uint32_t NumberIn(const fleet::RevisionIds& ids, const v1::Policy& policy) {
  for (const v1::RevisionId& id : ids) {
    if (id.uid() == policy.metadata().uid()) return id.number();
  }
  return 0;
}

Selection::Selection(const PolicySet& set, const v1::Sidecar& sidecar) {
  std::vector<std::pair<const v1::Policy*, const v1::PolicyRevision*>> picked;
  for (const auto& [name, stored] : set.In(sidecar.namespace_())) {
    const v1::Policy& policy = stored->policy;
    trial = trial || IsCanary(policy, sidecar);
    if (withheld.empty()) withheld = ReasonToWait(policy, sidecar);
    const v1::PolicyRevision* revision = RevisionFor(policy, sidecar);
    if (Picks(revision, sidecar)) picked.emplace_back(&policy, revision);
  }
  std::ranges::stable_sort(picked, {}, [](const auto& p) { return p.second->spec().priority(); });
  for (const auto& [policy, revision] : picked) {
    revisions.push_back(revision);
    v1::RevisionId& id = *ids.Add();
    id.set_policy(policy->metadata().name());
    id.set_uid(policy->metadata().uid());
    id.set_number(revision->number());
  }
}

v1::SidecarState StateOf(const PolicySet& set, const v1::Sidecar& sidecar) {
  const Selection selection(set, sidecar);
  if (!selection.withheld.empty() || !fleet::SameRevisions(selection.ids, sidecar.offered())) {
    return v1::SIDECAR_STATE_PENDING;
  }
  if (sidecar.rejection().empty()) return v1::SIDECAR_STATE_CURRENT;
  return sidecar.outdated() ? v1::SIDECAR_STATE_OUTDATED : v1::SIDECAR_STATE_REJECTED;
}

}  // namespace outrider::rollout
