#include "control/controller/certified_user.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "control/x509/certificate.h"

namespace outrider::controller {

absl::StatusOr<kube::User> CertifiedUser(kube::Api& api, const std::string& chain) {
  const auto refusal = [](absl::string_view cause) {
    return absl::UnauthenticatedError(
        absl::StrCat("the client certificate is not that of a Kubernetes user: ", cause));
  };
  const absl::StatusOr<kube::Json> published = api.Call(
      {.target = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"});
  if (!published.ok() && !absl::IsNotFound(published.status())) {
    return absl::UnavailableError(published.status().message());
  }
  const absl::StatusOr<x509::Certificates> authorities = x509::ParseCertificates(
      published.ok() ? kube::TextAt(*published, {"data", "client-ca-file"}) : "");
  if (!authorities.ok()) return refusal("the API server publishes no client CA");
  const absl::StatusOr<x509::Certificates> shown = x509::ParseCertificates(chain);
  if (!shown.ok()) return refusal(shown.status().message());
  const absl::Status verified = x509::VerifyClient(*shown, *authorities, absl::Now());
  if (!verified.ok()) return refusal(verified.message());
  const std::vector<std::string> names = shown->front().SubjectValues("CN");
  if (names.empty() || names.back().empty()) return refusal("it has no common name");
  kube::User user = {.name = names.back(), .groups = shown->front().SubjectValues("O")};
  user.groups.emplace_back("system:authenticated");
  return user;
}

}  // namespace outrider::controller
