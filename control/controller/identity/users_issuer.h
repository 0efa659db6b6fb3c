#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/controller/identity/signing.h"

namespace outrider::identity {

// The texts of a Secret that holds a CA, as cert-manager writes it.
struct IssuerFiles {
  bool operator==(const IssuerFiles&) const = default;

  std::string certificates;  // `tls.crt`: the CA, and then its chain.
  std::string key;           // `tls.key`.
  std::string roots;         // `ca.crt`. It may be empty if `tls.crt` ends in a root.
};

// Reads the user's CA, and proves that peers would now take what it signs for a workload of
// `trust_domain` and for a controller with those `dns_names`. Errors name the Secret's key.
absl::StatusOr<Signer> ReadUsersIssuer(const IssuerFiles& files, const std::string& trust_domain,
                                       const std::vector<std::string>& dns_names, absl::Time now);

}  // namespace outrider::identity
