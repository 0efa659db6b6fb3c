#pragma once

#include <string>

#include "absl/time/time.h"

namespace outrider::identity {

// The Secret in which the authority keeps its state.
inline constexpr char kAuthoritySecret[] = "outrider-ca";

// In whole seconds. Each is at least twice the one before it.
struct Lifetimes {
  absl::Duration leaf = absl::Hours(24);
  absl::Duration issuer = absl::Hours(24) * 30;
  absl::Duration root = absl::Hours(24) * 365;
};

struct AuthoritySettings {
  std::string trust_domain;
  std::string its_namespace;  // The controller's, which has the Secrets.
  std::string issuer_secret;  // The user's own CA. If empty, the authority makes one.
  Lifetimes lifetimes;
};

}  // namespace outrider::identity
