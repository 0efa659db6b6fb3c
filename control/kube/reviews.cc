#include "control/kube/reviews.h"

#include <algorithm>

namespace outrider::kube {
namespace {

std::vector<std::string> TextsAt(const Json& json, FieldPath path) {
  std::vector<std::string> texts;
  for (const Json& item : ArrayAt(json, path)) texts.push_back(TextAt(item, {}));
  return texts;
}

}  // namespace

absl::StatusOr<std::optional<User>> ReviewToken(Api& api, const std::string& token,
                                                const std::string& audience) {
  Json request;
  request["spec"]["token"] = token;
  if (!audience.empty()) request["spec"]["audiences"].push_back(audience);
  const absl::StatusOr<Json> review =
      api.Call({.method = "POST",
                .target = "/apis/authentication.k8s.io/v1/tokenreviews",
                .body = FormatJson(request)});
  if (!review.ok()) return review.status();
  const Json& status = FieldAt(*review, {"status"});
  // An authenticator that knows nothing of audiences accepts the token, but names none.
  if (!IsTrueAt(status, {"authenticated"}) ||
      (!audience.empty() && std::ranges::count(TextsAt(status, {"audiences"}), audience) == 0)) {
    return std::optional<User>();
  }
  User user = {.name = TextAt(status, {"user", "username"}),
               .uid = TextAt(status, {"user", "uid"}),
               .groups = TextsAt(status, {"user", "groups"})};
  for (const auto& [key, values] : ObjectAt(status, {"user", "extra"})) {
    user.extra[key] = TextsAt(values, {});
  }
  return std::optional(user);
}

absl::StatusOr<bool> ReviewAccess(Api& api, const User& user, const Access& access) {
  Json request;
  request["spec"] = {
      {"user", user.name}, {"uid", user.uid}, {"groups", user.groups}, {"extra", user.extra}};
  request["spec"]["resourceAttributes"] = {{"verb", access.verb},
                                           {"group", access.group},
                                           {"resource", access.resource},
                                           {"subresource", access.subresource},
                                           {"namespace", access.its_namespace},
                                           {"name", access.name}};
  const absl::StatusOr<Json> review =
      api.Call({.method = "POST",
                .target = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                .body = FormatJson(request)});
  if (!review.ok()) return review.status();
  return IsTrueAt(*review, {"status", "allowed"});
}

absl::StatusOr<absl::Time> ReadServerTime(Api& api, const std::stop_token& stop) {
  const absl::StatusOr<Json> review =
      api.Call({.method = "POST",
                .target = "/apis/authentication.k8s.io/v1/selfsubjectreviews",
                .body = "{}",
                .stop = stop});
  if (!review.ok()) return review.status();
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, TextAt(*review, {"metadata", "creationTimestamp"}),
                       &time, nullptr)) {
    return absl::UnavailableError("its review has no creationTimestamp");
  }
  return time;
}

}  // namespace outrider::kube
