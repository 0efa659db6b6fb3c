#include "control/controller/identity/token_claims.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "control/kube/json.h"
#include "control/x509/certificate.h"

namespace outrider::identity {

std::string ExplainRefusedToken(absl::string_view token, const std::string& audience,
                                absl::Time now) {
  // RFC 7519 §3: the header, the claims and the signature.
  const std::vector<absl::string_view> parts = absl::StrSplit(token, absl::MaxSplits('.', 2));
  std::string text;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &text)) {
    return "it is not a service account's token";
  }
  const kube::Json claims = kube::ParseJson(text).value_or(kube::Json());
  if (std::ranges::none_of(kube::ArrayAt(claims, {"aud"}), [&](const kube::Json& each) {
        return kube::TextAt(each, {}) == audience;
      })) {
    return "it is for another audience";
  }
  const absl::Time expiry = absl::FromUnixSeconds(kube::IntegerAt(claims, {"exp"}));
  const absl::Time start = absl::FromUnixSeconds(kube::IntegerAt(claims, {"nbf"}));
  if (now >= expiry || now < start) {
    return absl::StrCat(now < start ? "it is not valid until " : "it expired at ",
                        x509::Timestamp(now < start ? start : expiry),
                        ", and the controller's clock says ", x509::Timestamp(now));
  }
  return "its pod or its service account has been deleted, or this cluster did not sign it";
}

}  // namespace outrider::identity
