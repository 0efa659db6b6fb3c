// Which revisions a sidecar gets. It follows from the policies and the sidecar's own state alone,
// so replicas agree.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/fleet.pb.h"
#include "control/controller/store.h"

namespace outrider::fleet {

using RevisionIds = google::protobuf::RepeatedPtrField<v1::RevisionId>;

// The `Ready` condition's reason for an invalid spec that keeps sidecars from starting.
inline constexpr char kInvalidFirstSpec[] = "InvalidFirstSpec";

// The same in every release, since replicas of two releases may meet.
uint32_t CanaryHash(const v1::Policy& policy, const v1::Sidecar& sidecar);

// Whether there is such a revision, and its selector picks the sidecar.
bool Picks(const v1::PolicyRevision* revision, const v1::Sidecar& sidecar);

// Whether the candidate or the stable revision picks the sidecar.
bool Concerns(const v1::Policy& policy, const v1::Sidecar& sidecar);

bool IsCanary(const v1::Policy& policy, const v1::Sidecar& sidecar);

// The revision that decides for the sidecar, though it may not pick it; or null.
const v1::PolicyRevision* RevisionFor(const v1::Policy& policy, const v1::Sidecar& sidecar);

// The policy's revision among `ids`, or zero.
uint32_t NumberIn(const RevisionIds& ids, const v1::Policy& policy);

bool SameRevisions(const RevisionIds& a, const RevisionIds& b);

// `base@1,web@3`.
std::string FormatRevisions(const RevisionIds& ids);

void AddTally(const v1::RequestTally& tally, v1::RequestTally& sum);

// Points into the set that it was made from.
struct Selection {
  Selection(const PolicySet& set, const v1::Sidecar& sidecar);

  // Both lowest first: by priority, then by name.
  std::vector<const v1::PolicyRevision*> revisions;
  RevisionIds ids;

  bool trial = false;

  // Why a sidecar that starts must wait, if it must: a policy that selects it has no revision to
  // give, and may be meant to guard it.
  std::string withheld;
};

v1::SidecarState StateOf(const PolicySet& set, const v1::Sidecar& sidecar);

}  // namespace outrider::fleet
