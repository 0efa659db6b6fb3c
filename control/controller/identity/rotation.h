// The authority's state, and how it moves with time. There is no I/O here, and no clock.
//
// A sidecar learns the roots with each certificate, so the life of a leaf bounds both how long
// news takes to reach every sidecar that can still be called, and how long anything rests on a
// root that has stopped signing. A root therefore goes through three phases:
//
//   trusted, not signing   until every leaf that was issued without news of it has expired
//   signing                until its successor has been through the first phase
//   trusted, not signing   until every leaf that rests on it has expired
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/controller/identity/settings.h"
#include "control/controller/identity/signing.h"
#include "control/x509/certificate.h"

namespace outrider::identity {

struct TrustedRoot {
  bool operator==(const TrustedRoot&) const = default;

  x509::Certificate certificate;
  absl::Time listed_at;
  absl::Time known_at;      // By then every sidecar with a valid leaf has it.
  absl::Time needed_until;  // Till then a leaf may rest on it, even if it signs no more.
};

// All times are whole seconds.
struct AuthorityState {
  x509::Certificates Roots() const;

  bool operator==(const AuthorityState&) const = default;

  std::string trust_domain;  // That of the first start. It never changes.

  Signer signer;
  std::optional<Signer> successor;
  std::vector<TrustedRoot> roots;

  // No leaf may expire later than this long after its replica last found this state in force.
  // Everything above rests on that rule, which holds however stale a replica is.
  absl::Duration leaf_lifetime;
  absl::Time earlier_leaves_until;  // When those of an earlier `leaf_lifetime` have expired.
};

// The state that follows `state`, which is empty at the first start. It is equal to `state` if
// nothing is due, and is a function of the arguments but for the keys that it makes. `users` is the
// CA in the user's Secret, if there is one that can be used.
absl::StatusOr<AuthorityState> Advance(const std::optional<AuthorityState>& state,
                                       const AuthoritySettings& settings,
                                       const std::optional<Signer>& users, absl::Time now);

}  // namespace outrider::identity
