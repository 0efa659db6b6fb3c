#include "cli/authority_flags.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

constexpr absl::Duration kShortestLifetime = absl::Seconds(4);
constexpr absl::Duration kLongestLifetime = absl::Hours(24 * 365 * 20);

// The SPIFFE ID standard, §2.1 and §2.3.
bool IsTrustDomain(const std::string& text) {
  return text.size() <= 255 && std::ranges::all_of(text, [](char each) {
           return absl::ascii_islower(each) || absl::ascii_isdigit(each) || each == '.' ||
                  each == '-' || each == '_';
         });
}

absl::Status ReadLifetime(const char* flag, const std::string& text, absl::Duration& lifetime) {
  if (text.empty()) return absl::OkStatus();
  if (absl::ParseDuration(text, &lifetime) && lifetime >= kShortestLifetime &&
      lifetime <= kLongestLifetime && lifetime == absl::Floor(lifetime, absl::Seconds(1))) {
    return absl::OkStatus();
  }
  return config::Invalid(
      flag, ": must be a whole number of seconds from ", absl::FormatDuration(kShortestLifetime),
      " to ", absl::FormatDuration(kLongestLifetime), ", such as 48h, not ", config::Quoted(text));
}

}  // namespace

void AuthorityFlags::AddTo(Command& command) {
  command.AddFlag("--trust-domain NAME", "Run a mesh, whose identities are spiffe://NAME/...",
                  trust_domain);
  command.AddFlag("--issuer-secret NAME", "A Secret with your own CA (default: it makes one)",
                  issuer_secret);
  command.AddFlag("--certificate-lifetime DURATION", "Of a sidecar's certificate (default 24h)",
                  leaf_lifetime);
  command.AddFlag("--issuer-lifetime DURATION", "Of the issuers that it makes (default 720h)",
                  issuer_lifetime);
  command.AddFlag("--root-lifetime DURATION", "Of the roots that it makes (default 8760h)",
                  root_lifetime);
}

absl::StatusOr<std::optional<identity::AuthoritySettings>> AuthorityFlags::ToSettings() const {
  if (trust_domain.empty()) {
    if ((issuer_secret + leaf_lifetime + issuer_lifetime + root_lifetime).empty())
      return std::nullopt;
    return config::Invalid("--issuer-secret and the lifetimes need --trust-domain NAME");
  }
  if (!IsTrustDomain(trust_domain)) {
    return config::Invalid(
        "--trust-domain: must be a name of lower-case letters, digits, dots, dashes and "
        "underscores, such as cluster.local, not ",
        config::Quoted(trust_domain));
  }
  identity::AuthoritySettings settings = {.trust_domain = trust_domain,
                                          .issuer_secret = issuer_secret};
  auto& [leaf, issuer, root] = settings.lifetimes;
  absl::Status status = ReadLifetime("--certificate-lifetime", leaf_lifetime, leaf);
  status.Update(ReadLifetime("--issuer-lifetime", issuer_lifetime, issuer));
  status.Update(ReadLifetime("--root-lifetime", root_lifetime, root));
  if (issuer_secret.empty()) {
    if (issuer < 2 * leaf || root < 2 * issuer) {
      status.Update(
          config::Invalid("--certificate-lifetime, --issuer-lifetime and --root-lifetime must each "
                          "be at least twice the one before, and are ",
                          absl::FormatDuration(leaf), ", ", absl::FormatDuration(issuer), " and ",
                          absl::FormatDuration(root)));
    }
  } else if (!(issuer_lifetime + root_lifetime).empty()) {
    status.Update(
        config::Invalid("the CA in --issuer-secret has its own lifetime; leave out "
                        "--issuer-lifetime and --root-lifetime"));
  } else if (issuer_secret == identity::kAuthoritySecret) {
    status.Update(config::Invalid("--issuer-secret: the controller keeps its own state in ",
                                  issuer_secret, "; give yours another name"));
  } else {
    status.Update(config::About("--issuer-secret", fleet::ValidateObjectName(issuer_secret)));
  }
  if (!status.ok()) return status;
  return settings;
}

}  // namespace outrider
