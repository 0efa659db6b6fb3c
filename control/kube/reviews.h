// Asks the API server whose a token is, and what that user may do.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/kube/api.h"

namespace outrider::kube {

// The owner of a token, as Kubernetes knows it.
struct User {
  std::string name;
  std::string uid;
  std::vector<std::string> groups;
  std::map<std::string, std::vector<std::string>> extra;
};

// Something that a user may be allowed to do, in RBAC's terms.
struct Access {
  auto operator<=>(const Access&) const = default;

  std::string verb;
  std::string group;
  std::string resource;
  std::string subresource;
  std::string its_namespace;  // Empty for all.
  std::string name;           // The same.
};

// Makes a TokenReview. The result is empty if the token is not valid for `audience`, or for the API
// server itself if `audience` is empty.
absl::StatusOr<std::optional<User>> ReviewToken(Api& api, const std::string& token,
                                                const std::string& audience);

// Makes a SubjectAccessReview, and returns whether the access is allowed.
absl::StatusOr<bool> ReviewAccess(Api& api, const User& user, const Access& access);

// The API server's time, in whole seconds. It is the stamp on a SelfSubjectReview, which any user
// may make and which is not stored.
absl::StatusOr<absl::Time> ReadServerTime(Api& api, const std::stop_token& stop = {});

}  // namespace outrider::kube
