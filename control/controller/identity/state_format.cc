#include "control/controller/identity/state_format.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "control/config/wording.h"
#include "control/kube/json.h"

namespace outrider::identity {
namespace {

constexpr int64_t kStateFormat = 1;

kube::Json SignerToJson(const Signer& signer) {
  kube::Json json = {{"path", x509::ToPem(signer.path)}, {"key", signer.key.pem()}};
  if (signer.root_key) json["rootKey"] = signer.root_key->pem();
  if (!signer.other_roots.empty()) json["otherRoots"] = x509::ToPem(signer.other_roots);
  return json;
}

absl::StatusOr<x509::Key> KeyAt(const kube::Json& json, const char* field,
                                const x509::Certificate& certificate) {
  absl::StatusOr<x509::Key> key = x509::Key::Parse(kube::TextAt(json, {field}));
  if (!key.ok()) return config::About(field, key.status());
  if (!key->BelongsTo(certificate)) return config::Invalid(field, ": is not its certificate's");
  return key;
}

absl::StatusOr<Signer> SignerFromJson(const kube::Json& json) {
  absl::StatusOr<x509::Certificates> path = x509::ParseCertificates(kube::TextAt(json, {"path"}));
  if (!path.ok()) return config::About("path", path.status());
  absl::StatusOr<x509::Key> key = KeyAt(json, "key", path->front());
  if (!key.ok()) return key.status();
  Signer signer = {.path = *std::move(path), .key = *std::move(key)};
  if (json.contains("rootKey")) {
    absl::StatusOr<x509::Key> root_key = KeyAt(json, "rootKey", signer.root());
    if (!root_key.ok()) return root_key.status();
    signer.root_key = *std::move(root_key);
  }
  if (json.contains("otherRoots")) {
    auto others = x509::ParseCertificates(kube::TextAt(json, {"otherRoots"}));
    if (!others.ok()) return config::About("otherRoots", others.status());
    signer.other_roots = *std::move(others);
  }
  return signer;
}

absl::Time TimeAt(const kube::Json& json, const char* field) {
  return absl::FromUnixSeconds(kube::IntegerAt(json, {field}));
}

}  // namespace

std::string FormatState(const AuthorityState& state) {
  kube::Json json = {{"format", kStateFormat},
                     {"trustDomain", state.trust_domain},
                     {"signer", SignerToJson(state.signer)},
                     {"leafLifetimeSeconds", absl::ToInt64Seconds(state.leaf_lifetime)},
                     {"earlierLeavesUntil", absl::ToUnixSeconds(state.earlier_leaves_until)}};
  if (state.successor) json["successor"] = SignerToJson(*state.successor);
  for (const TrustedRoot& root : state.roots) {
    json["roots"].push_back({{"certificate", root.certificate.pem()},
                             {"listedAt", absl::ToUnixSeconds(root.listed_at)},
                             {"knownAt", absl::ToUnixSeconds(root.known_at)},
                             {"neededUntil", absl::ToUnixSeconds(root.needed_until)}});
  }
  return kube::FormatJson(json);
}

absl::StatusOr<AuthorityState> ParseState(absl::string_view text) {
  const absl::StatusOr<kube::Json> json = kube::ParseJson(text);
  // The parser's own message would quote the keys.
  if (!json.ok()) return config::Invalid("it is not JSON");
  const int64_t format = kube::IntegerAt(*json, {"format"});
  if (format > kStateFormat) {
    return absl::FailedPreconditionError(
        absl::StrCat("it has format ", format, ", and this release reads up to ", kStateFormat,
                     "; run the release that wrote it"));
  }
  const absl::Duration leaf_lifetime =
      absl::Seconds(kube::IntegerAt(*json, {"leafLifetimeSeconds"}));
  const std::string& trust_domain = kube::TextAt(*json, {"trustDomain"});
  if (format < 1 || trust_domain.empty() || leaf_lifetime <= absl::ZeroDuration()) {
    return config::Invalid("it lacks format, trustDomain or leafLifetimeSeconds");
  }
  absl::StatusOr<Signer> signer = SignerFromJson(kube::FieldAt(*json, {"signer"}));
  if (!signer.ok()) return config::About("signer", signer.status());
  AuthorityState state = {.trust_domain = trust_domain,
                          .signer = *std::move(signer),
                          .leaf_lifetime = leaf_lifetime,
                          .earlier_leaves_until = TimeAt(*json, "earlierLeavesUntil")};
  if (json->contains("successor")) {
    absl::StatusOr<Signer> successor = SignerFromJson(kube::FieldAt(*json, {"successor"}));
    if (!successor.ok()) return config::About("successor", successor.status());
    state.successor = *std::move(successor);
  }
  for (const kube::Json& root : kube::ArrayAt(*json, {"roots"})) {
    const auto certificates = x509::ParseCertificates(kube::TextAt(root, {"certificate"}));
    if (!certificates.ok()) return config::About("roots", certificates.status());
    state.roots.push_back({.certificate = certificates->front(),
                           .listed_at = TimeAt(root, "listedAt"),
                           .known_at = TimeAt(root, "knownAt"),
                           .needed_until = TimeAt(root, "neededUntil")});
  }
  if (std::ranges::count(state.roots, state.signer.root(), &TrustedRoot::certificate) == 0) {
    return config::Invalid("roots: the signer's is not among them");
  }
  return state;
}

}  // namespace outrider::identity
