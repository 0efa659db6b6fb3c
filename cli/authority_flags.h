#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "control/controller/identity/settings.h"

namespace outrider {

// The flags of `outrider controller` that make it a certificate authority.
struct AuthorityFlags {
  void AddTo(Command& command);

  // Empty without --trust-domain. The namespace is left to the caller.
  absl::StatusOr<std::optional<identity::AuthoritySettings>> ToSettings() const;

  std::string trust_domain;
  std::string issuer_secret;
  std::string leaf_lifetime;
  std::string issuer_lifetime;
  std::string root_lifetime;
};

}  // namespace outrider
