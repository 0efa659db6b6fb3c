#include "control/controller/identity/secret_keeper.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "control/config/wording.h"
#include "control/controller/identity/state_format.h"
#include "control/kube/reviews.h"
#include "proxy/log/log.h"

namespace outrider::identity {
namespace {

constexpr char kStateKey[] = "state.json";
constexpr char kDamagedKey[] = "damaged.json";

std::string DataAt(const kube::Json& secret, const char* key) {
  std::string bytes;
  return absl::Base64Unescape(kube::TextAt(secret, {"data", key}), &bytes) ? bytes : "";
}

// Under half of kBackdate, so that replicas within it find each other's new certificates valid.
constexpr absl::Duration kMaxClockError = absl::Minutes(2);

// To a wrong clock the root has expired, or is not valid yet, and it would replace a good one.
absl::Status CheckClock(kube::Api& api, absl::Time now, const std::stop_token& stop) {
  const absl::StatusOr<absl::Time> theirs = kube::ReadServerTime(api, stop);
  if (!theirs.ok()) return config::About("cannot read the API server's clock", theirs.status());
  if (absl::AbsDuration(now - *theirs) <= kMaxClockError) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this replica will not change it while its clock is over ",
      absl::FormatDuration(kMaxClockError), " from the API server's", x509::kClockPhrase,
      x509::Timestamp(now), " against ", x509::Timestamp(*theirs)));
}

}  // namespace

SecretKeeper::SecretKeeper(kube::Api& api, AuthoritySettings settings,
                           std::vector<std::string> dns_names)
    : api_(api),
      settings_(std::move(settings)),
      dns_names_(std::move(dns_names)),
      secrets_("/api/v1/namespaces/" + settings_.its_namespace + "/secrets") {}

absl::Status SecretKeeper::Step(absl::Time now, const std::stop_token& stop) {
  absl::Status status =
      config::About(absl::StrCat("the Secret ", settings_.its_namespace, "/",
                                 settings_.issuer_secret, ", from --issuer-secret"),
                    FollowUsersIssuer(now, stop));
  absl::Status own = ReadAndWrite(now, stop);
  // Another replica took the step first.
  if (absl::IsAborted(own)) own = ReadAndWrite(now, stop);
  status.Update(config::About(
      absl::StrCat("the Secret ", settings_.its_namespace, "/", kAuthoritySecret), own));
  return status;
}

absl::Status SecretKeeper::FollowUsersIssuer(absl::Time now, const std::stop_token& stop) {
  if (settings_.issuer_secret.empty()) return absl::OkStatus();
  // What cannot be read now is forgotten, or it might undo what another replica has stored.
  std::optional<Signer> last = std::exchange(users_issuer_, std::nullopt);
  const absl::StatusOr<kube::Json> secret =
      api_.Call({.target = secrets_ + "/" + settings_.issuer_secret, .stop = stop});
  if (!secret.ok()) return secret.status();
  IssuerFiles files = {.certificates = DataAt(*secret, "tls.crt"),
                       .key = DataAt(*secret, "tls.key"),
                       .roots = DataAt(*secret, "ca.crt")};
  if (last && files == users_files_ && now < x509::ExpiryOf(last->path)) {
    users_issuer_ = std::move(last);
    return absl::OkStatus();
  }
  absl::StatusOr<Signer> signer = ReadUsersIssuer(files, settings_.trust_domain, dns_names_, now);
  if (!signer.ok()) return signer.status();
  users_files_ = std::move(files);
  users_issuer_ = *std::move(signer);
  return absl::OkStatus();
}

absl::Status SecretKeeper::Load(const std::string& text) {
  if (state_ && text == text_) return absl::OkStatus();
  absl::StatusOr<AuthorityState> state = ParseState(text);
  if (!state.ok()) return state.status();
  if (state->trust_domain != settings_.trust_domain) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it is for the trust domain ", config::Quoted(state->trust_domain),
        ", and this replica was given ", config::Quoted(settings_.trust_domain),
        "; install again with the former as --trust-domain (trustDomain in Helm). To change the "
        "domain, which breaks meshed calls for a while, stop every replica and delete the Secret"));
  }
  state_ = *std::move(state);
  text_ = text;
  return absl::OkStatus();
}

absl::Status SecretKeeper::ReadAndWrite(absl::Time now, const std::stop_token& stop) {
  const std::string path = secrets_ + "/" + kAuthoritySecret;
  const absl::StatusOr<kube::Json> found = api_.Call({.target = path, .stop = stop});
  if (!found.ok() && !absl::IsNotFound(found.status())) return found.status();
  kube::Json secret = found.value_or(kube::Json{
      {"apiVersion", "v1"}, {"kind", "Secret"}, {"metadata", {{"name", kAuthoritySecret}}}});

  const std::string text = DataAt(secret, kStateKey);
  absl::Status loaded = text.empty() ? absl::NotFoundError("it is missing") : Load(text);
  if (absl::IsFailedPrecondition(loaded)) return loaded;
  if (loaded.ok()) confirmed_at_ = now;
  const bool is_damaged = absl::IsInvalidArgument(loaded);
  damaged_since_ = is_damaged ? std::min(damaged_since_, now) : absl::InfiniteFuture();
  if (is_damaged && !state_ && now < damaged_since_ + kRestorePatience) {
    return config::About("it is damaged, and will be replaced unless a replica restores it",
                         loaded);
  }

  absl::StatusOr<AuthorityState> next = Advance(state_, settings_, users_issuer_, now);
  if (!next.ok() || (loaded.ok() && *next == state_)) return next.status();
  if (state_ && *next != *state_) {
    if (absl::Status status = CheckClock(api_, now, stop); !status.ok()) return status;
  }
  std::string next_text = FormatState(*next);
  kube::MakeField(secret, {"data", kStateKey}) = absl::Base64Escape(next_text);
  if (is_damaged) kube::MakeField(secret, {"data", kDamagedKey}) = absl::Base64Escape(text);
  // The `resourceVersion` that was read makes the write conditional.
  const absl::StatusOr<kube::Json> written = api_.Call({.method = found.ok() ? "PUT" : "POST",
                                                        .target = found.ok() ? path : secrets_,
                                                        .body = kube::FormatJson(secret),
                                                        .stop = stop});
  if (!written.ok()) return written.status();
  if (!loaded.ok()) {
    Log(state_ || is_damaged ? Severity::kWarning : Severity::kInfo,
        state_ ? "restored the authority's Secret from memory" : "made the authority's Secret",
        {{"secret", kAuthoritySecret}, {"cause", std::string(loaded.message())}});
  }
  state_ = *std::move(next);
  text_ = std::move(next_text);
  confirmed_at_ = now;
  return absl::OkStatus();
}

}  // namespace outrider::identity
