// The parts of a sidecar's report that both it and the controller work with.
#pragma once

#include <string>

#include "api/fleet.pb.h"

namespace outrider::fleet {

// One revision of each policy that a sidecar has, lowest priority first.
using RevisionIds = google::protobuf::RepeatedPtrField<v1::RevisionId>;

bool SameRevisions(const RevisionIds& a, const RevisionIds& b);

// For logs and tables: `base@1,web@3`.
std::string FormatRevisions(const RevisionIds& ids);

// Adds the requests and the errors of `tally` to `sum`.
void AddTally(const v1::RequestTally& tally, v1::RequestTally& sum);

}  // namespace outrider::fleet
