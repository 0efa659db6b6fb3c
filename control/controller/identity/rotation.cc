#include "control/controller/identity/rotation.h"

#include <algorithm>
#include <utility>

namespace outrider::identity {
namespace {

// For a write that takes a while to land, and for clocks that differ.
absl::Duration MarginOf(absl::Duration leaf_lifetime) {
  return std::min(absl::Ceil(leaf_lifetime / 4, absl::Seconds(1)), kBackdate);
}

// Of one of the authority's own certificates. A `lifetime` that has been shortened counts at once.
bool IsPastHalfLife(const x509::Certificate& certificate, absl::Duration lifetime, absl::Time now) {
  const absl::Time issued = certificate.not_before() + kBackdate;
  return now >= issued + std::min(lifetime, certificate.not_after() - issued) / 2;
}

// When it can sign no more, whatever the authority does.
absl::Time EndOf(const Signer& signer) {
  return signer.root_key ? signer.root().not_after() : x509::ExpiryOf(signer.path);
}

absl::StatusOr<Signer> NewOwnSigner(const AuthoritySettings& settings, absl::Time now) {
  return NewRootAndIssuer(settings.trust_domain, now, settings.lifetimes.root,
                          settings.lifetimes.issuer);
}

absl::Status RenewIssuer(Signer& signer, const AuthoritySettings& settings, absl::Time now) {
  if (!signer.root_key || !signer.root().CheckTime(now).ok()) return absl::OkStatus();
  const absl::Duration lifetime = settings.lifetimes.issuer;
  const x509::Certificate& issuer = signer.issuer();
  const bool would_differ = issuer.not_after() != std::min(now + lifetime, EndOf(signer));
  // A replica whose clock is far ahead may have made one that nobody else can use yet.
  if (now >= issuer.not_before() && !(would_differ && IsPastHalfLife(issuer, lifetime, now))) {
    return absl::OkStatus();
  }
  absl::StatusOr<Signer> renewed = WithNewIssuer(signer, settings.trust_domain, now, lifetime);
  if (!renewed.ok()) return renewed.status();
  signer = *std::move(renewed);
  return absl::OkStatus();
}

absl::Status ChooseSuccessor(AuthorityState& state, const AuthoritySettings& settings,
                             const std::optional<Signer>& users, absl::Time now) {
  std::optional<Signer>& successor = state.successor;
  const bool wants_own = settings.issuer_secret.empty();
  if (successor && (now >= EndOf(*successor) || successor->root_key.has_value() != wants_own)) {
    successor.reset();
  }
  if (!wants_own) {
    if (users && now < EndOf(*users)) successor = *users == state.signer ? std::nullopt : users;
    return absl::OkStatus();
  }
  if (successor) return RenewIssuer(*successor, settings, now);
  if (state.signer.root_key && !IsPastHalfLife(state.signer.root(), settings.lifetimes.root, now)) {
    return absl::OkStatus();
  }
  absl::StatusOr<Signer> made = NewOwnSigner(settings, now);
  if (!made.ok()) return made.status();
  successor = *std::move(made);
  return absl::OkStatus();
}

// The roots that the signer and its successor call for.
x509::Certificates WantedRoots(const AuthorityState& state, absl::Time now) {
  x509::Certificates wanted;
  const auto add = [&](const Signer& signer) {
    wanted.push_back(signer.root());
    for (const x509::Certificate& other : signer.other_roots) {
      if (now < other.not_after()) wanted.push_back(other);
    }
  };
  add(state.signer);
  if (state.successor) add(*state.successor);
  return wanted;
}

TrustedRoot& FindOrList(AuthorityState& state, const x509::Certificate& root, absl::Time now,
                        absl::Time known_at) {
  const auto found = std::ranges::find(state.roots, root, &TrustedRoot::certificate);
  if (found != state.roots.end()) return *found;
  return state.roots.emplace_back(TrustedRoot{
      .certificate = root, .listed_at = now, .known_at = known_at, .needed_until = now});
}

// When `successor`, whose root is `root`, may begin to sign.
absl::Time HandOverTime(const AuthorityState& state, const Signer& successor,
                        const TrustedRoot& root) {
  // The user's CA is seldom backdated, and peers whose clocks are behind would refuse it at first.
  absl::Time valid_at = absl::InfinitePast();
  for (const x509::Certificate& each : successor.path) {
    valid_at = std::max(valid_at, each.not_before());
  }
  const absl::Time safe = std::max(root.known_at, valid_at + MarginOf(state.leaf_lifetime));

  // If the signer ends first, so does every leaf. A sidecar renews within 60% of the time that is
  // left, so by 75% of it each has the news, and there is still time for each to renew again.
  const absl::Time since = std::max(root.listed_at, valid_at);
  const absl::Duration left = std::max(EndOf(state.signer) - since, absl::ZeroDuration());
  return std::min(safe, since + left * 3 / 4);
}

absl::StatusOr<AuthorityState> FirstState(const AuthoritySettings& settings,
                                          const std::optional<Signer>& users, absl::Time now) {
  absl::StatusOr<Signer> signer = absl::FailedPreconditionError("there is no issuer to begin with");
  if (settings.issuer_secret.empty()) signer = NewOwnSigner(settings, now);
  if (users) signer = *users;
  if (!signer.ok()) return signer.status();
  AuthorityState state = {.trust_domain = settings.trust_domain,
                          .signer = *std::move(signer),
                          .leaf_lifetime = settings.lifetimes.leaf,
                          .earlier_leaves_until = now};
  for (const x509::Certificate& root : WantedRoots(state, now)) FindOrList(state, root, now, now);
  return state;
}

}  // namespace

x509::Certificates AuthorityState::Roots() const {
  x509::Certificates certificates;
  for (const TrustedRoot& root : roots) certificates.push_back(root.certificate);
  return certificates;
}

absl::StatusOr<AuthorityState> Advance(const std::optional<AuthorityState>& state,
                                       const AuthoritySettings& settings,
                                       const std::optional<Signer>& users, absl::Time now) {
  now = absl::FromTimeT(absl::ToTimeT(now));
  // A root that is not valid yet was made by a clock far ahead, as were the state's times. Nobody
  // can use what rests on it, so there is nothing to hand over.
  if (!state || (state->signer.root_key && now < state->signer.root().not_before())) {
    return FirstState(settings, users, now);
  }
  AuthorityState next = *state;

  // When every leaf that any replica may issue under `state` has expired.
  const absl::Time horizon =
      std::max(now + next.leaf_lifetime + MarginOf(next.leaf_lifetime), next.earlier_leaves_until);
  if (next.leaf_lifetime != settings.lifetimes.leaf) {
    next.leaf_lifetime = settings.lifetimes.leaf;
    next.earlier_leaves_until = horizon;
  }

  absl::Status status = RenewIssuer(next.signer, settings, now);
  status.Update(ChooseSuccessor(next, settings, users, now));
  if (!status.ok()) return status;
  for (const x509::Certificate& root : WantedRoots(next, now)) FindOrList(next, root, now, horizon);

  if (next.successor &&
      now >= HandOverTime(next, *next.successor,
                          FindOrList(next, next.successor->root(), now, horizon))) {
    FindOrList(next, next.signer.root(), now, horizon).needed_until = horizon;
    next.signer = *std::exchange(next.successor, std::nullopt);
  }

  const x509::Certificates wanted = WantedRoots(next, now);
  std::erase_if(next.roots, [&](const TrustedRoot& root) {
    return std::ranges::count(wanted, root.certificate) == 0 &&
           now >= std::min(root.needed_until, root.certificate.not_after());
  });
  return next;
}

}  // namespace outrider::identity
