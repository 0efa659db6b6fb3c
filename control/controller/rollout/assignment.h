// Which revisions a sidecar gets. It follows from the policies and the sidecar's own state alone,
// so replicas agree.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/fleet.pb.h"
#include "control/config/fleet/revisions.h"
#include "control/controller/rollout/policy_set.h"

namespace outrider::rollout {

// The `Ready` condition's reason for an invalid spec that keeps sidecars from starting.
inline constexpr char kInvalidFirstSpec[] = "InvalidFirstSpec";

// Ranks sidecars for the choice of canaries. It must stay the same in every release, since replicas
// of two releases may run together.
uint32_t CanaryHash(const v1::Policy& policy, const v1::Sidecar& sidecar);

// Whether there is such a revision, and its selector picks the sidecar.
bool Picks(const v1::PolicyRevision* revision, const v1::Sidecar& sidecar);

// Whether the candidate or the stable revision picks the sidecar.
bool Concerns(const v1::Policy& policy, const v1::Sidecar& sidecar);

bool IsCanary(const v1::Policy& policy, const v1::Sidecar& sidecar);

// The policy's revision that applies to the sidecar at this point of the rollout, or null. Its
// selector may still leave the sidecar out.
const v1::PolicyRevision* RevisionFor(const v1::Policy& policy, const v1::Sidecar& sidecar);

// The policy's revision among `ids`, or zero.
uint32_t NumberIn(const fleet::RevisionIds& ids, const v1::Policy& policy);

// The revisions that one sidecar is to have now. It points into the set that it was made from.
struct Selection {
  Selection(const PolicySet& set, const v1::Sidecar& sidecar);

  // Both lowest first: by priority, then by name.
  std::vector<const v1::PolicyRevision*> revisions;
  fleet::RevisionIds ids;

  bool trial = false;  // Whether the sidecar is a canary of any policy.

  // Why a sidecar that starts must wait, if it must: a policy that selects it has no revision to
  // give, and may be meant to guard it.
  std::string withheld;
};

// Whether the sidecar has been offered its selection, and whether it took it.
v1::SidecarState StateOf(const PolicySet& set, const v1::Sidecar& sidecar);

}  // namespace outrider::rollout
