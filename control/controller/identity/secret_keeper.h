#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/controller/identity/rotation.h"
#include "control/controller/identity/settings.h"
#include "control/controller/identity/users_issuer.h"
#include "control/kube/api.h"

namespace outrider::identity {

// Keeps the authority's state in its Secret, and moves it on. Each step is one conditional write,
// and takes effect only once it is stored, so all replicas may do this and any may be killed at any
// moment. One whose clock differs from the API server's takes no step. For one thread.
class SecretKeeper {
 public:
  // A replica that finds the Secret damaged, and has never read it whole, leaves this long for one
  // that has to restore it.
  static constexpr absl::Duration kRestorePatience = absl::Seconds(15);

  // `api` outlives this. `dns_names` are those of the controller's own certificate.
  SecretKeeper(kube::Api& api, AuthoritySettings settings, std::vector<std::string> dns_names);

  // Reads the Secrets, and stores what is due. After an error, `state` is still good to use.
  absl::Status Step(absl::Time now, const std::stop_token& stop);

  // Empty until there has been one.
  const std::optional<AuthorityState>& state() const { return state_; }

  // When `state` was last known to be the stored one.
  absl::Time confirmed_at() const { return confirmed_at_; }

 private:
  absl::Status FollowUsersIssuer(absl::Time now, const std::stop_token& stop);
  absl::Status Load(const std::string& text);
  absl::Status ReadAndWrite(absl::Time now, const std::stop_token& stop);

  kube::Api& api_;
  const AuthoritySettings settings_;
  const std::vector<std::string> dns_names_;
  const std::string secrets_;  // The collection's path.

  IssuerFiles users_files_;  // What `users_issuer_` was read from.
  std::optional<Signer> users_issuer_;

  std::string text_;  // What `state_` was read from.
  std::optional<AuthorityState> state_;
  absl::Time confirmed_at_ = absl::InfinitePast();
  absl::Time damaged_since_ = absl::InfiniteFuture();
};

}  // namespace outrider::identity
