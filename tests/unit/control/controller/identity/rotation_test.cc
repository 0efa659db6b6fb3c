#include "control/controller/identity/rotation.h"

#include <algorithm>
#include <random>
#include <set>

#include "control/controller/identity/state_format.h"
#include "gtest/gtest.h"

namespace outrider::identity {
namespace {

class Rotation : public testing::Test {
 protected:
  // What a sidecar has from its last renewal.
  struct Holder {
    x509::Certificates roots;
    std::string own_root;
    absl::Time expiry = absl::InfinitePast();
    absl::Time due = absl::InfinitePast();
  };

  void Step(absl::Duration time) {
    now_ += time;
    absl::StatusOr<AuthorityState> next = Advance(state_, settings_, users_, now_);
    ASSERT_TRUE(next.ok()) << next.status();
    if (*next != state_) {
      EXPECT_EQ(*ParseState(FormatState(*next)), *next);
      // A root that takes over late is at once given a successor. After that nothing is due.
      const AuthorityState settled = *Advance(*next, settings_, users_, now_);
      EXPECT_EQ(*Advance(settled, settings_, users_, now_), settled);
    }
    state_ = *std::move(next);
    signing_roots_.insert(state_->signer.root().pem());
  }

  Signer UsersCa(absl::Duration lifetime) {
    Signer signer = *NewRootAndIssuer("a", now_, lifetime, lifetime);
    signer.root_key.reset();
    return signer;
  }

  // Sidecars renew, or now and then stop for longer than their certificates last. One replica is
  // cut off at times, and goes on with its last state. Any two valid leaves must trust each other.
  void Simulate(int hours) {
    for (int quarter = 0; quarter < hours * 4; ++quarter) {
      Step(absl::Minutes(15));
      if (!lagging_ || Chance(0.03)) {
        lagging_ = state_;
        lagging_since_ = now_;
      }
      for (Holder& holder : holders_) {
        if (now_ >= holder.due) Renew(holder);
      }
      ASSERT_LT(now_, x509::ExpiryOf(state_->signer.path));
      ASSERT_LE(state_->roots.size(), 4);
      for (const Holder& caller : holders_) {
        for (const Holder& server : holders_) {
          if (now_ >= std::min(caller.expiry, server.expiry)) continue;
          ASSERT_EQ(std::ranges::count(server.roots, caller.own_root, &x509::Certificate::pem), 1)
              << now_;
        }
      }
    }
  }

  void Renew(Holder& holder) {
    const bool lags = Chance(0.5);
    const AuthorityState& state = lags ? *lagging_ : *state_;
    const absl::Time expiry = std::min((lags ? lagging_since_ : now_) + state.leaf_lifetime,
                                       x509::ExpiryOf(state.signer.path));
    if (expiry <= now_) return;
    holder = {state.Roots(), state.signer.root().pem(), expiry,
              now_ + (expiry - now_) * (Chance(0.2) ? 1.1 : 0.55)};
  }

  bool Chance(double share) { return std::bernoulli_distribution(share)(random_); }

  AuthoritySettings settings_ = {.trust_domain = "a",
                                 .lifetimes = {absl::Hours(12), absl::Hours(24), absl::Hours(48)}};
  absl::Time now_ = absl::FromUnixSeconds(2'000'000'000);
  std::optional<AuthorityState> state_;
  std::optional<Signer> users_;
  std::set<std::string> signing_roots_;

  std::mt19937 random_{1};
  std::vector<Holder> holders_{8};
  std::optional<AuthorityState> lagging_;
  absl::Time lagging_since_;
};

TEST_F(Rotation, ValidLeavesAlwaysTrustEachOtherThroughManyRoots) {
  Simulate(24 * 20);
  EXPECT_GE(signing_roots_.size(), 19);
}

TEST_F(Rotation, ValidLeavesTrustEachOtherWhileLifetimesAreChanged) {
  settings_.lifetimes = Lifetimes();
  Simulate(30);
  settings_.lifetimes = {absl::Hours(2), absl::Hours(4), absl::Hours(48)};
  Simulate(72);
  EXPECT_GE(signing_roots_.size(), 2);
}

TEST_F(Rotation, ValidLeavesTrustEachOtherFromOwnCaToUsersAndBack) {
  settings_.lifetimes = Lifetimes();
  Simulate(30);
  settings_.issuer_secret = "mine";
  for (int renewal = 0; renewal < 3; ++renewal) {
    users_ = UsersCa(absl::Hours(200));
    Simulate(renewal == 1 ? 5 : 30);  // The second is replaced before it has signed.
  }
  EXPECT_EQ(state_->signer, *users_);
  settings_.issuer_secret.clear();
  users_.reset();
  Simulate(60);
  EXPECT_TRUE(state_->signer.root_key);
  EXPECT_EQ(state_->roots.size(), 1);
  EXPECT_EQ(signing_roots_.size(), 4);
}

TEST_F(Rotation, IssuerIsReplacedAtHalfLifeUnderTheSameRoot) {
  Step(absl::ZeroDuration());
  const AuthorityState first = *state_;
  Step(absl::Hours(12) - absl::Seconds(1));
  EXPECT_EQ(*state_, first);
  Step(absl::Seconds(1));
  EXPECT_NE(state_->signer.issuer(), first.signer.issuer());
  EXPECT_EQ(state_->Roots(), first.Roots());
}

TEST_F(Rotation, OneStepRecoversAfterAnyAbsence) {
  for (int hours = 1; hours < 200; hours += 7) {
    Step(absl::Hours(hours));
    EXPECT_TRUE(IssueServing(state_->signer, {"a"}, now_).ok()) << hours;
  }
}

TEST_F(Rotation, RootFromAClockFarAheadIsReplacedOnceTheClockIsRight) {
  Step(absl::ZeroDuration());
  Step(absl::Hours(1000));
  Step(-absl::Hours(1000));
  EXPECT_TRUE(IssueServing(state_->signer, {"a"}, now_).ok());
  EXPECT_EQ(state_->roots.size(), 1);
  Simulate(24 * 4);
}

TEST_F(Rotation, UsersCaThatIsRenewedLateTakesOverBeforeTheLastExpires) {
  settings_.issuer_secret = "mine";
  users_ = UsersCa(absl::Hours(4));
  Step(absl::ZeroDuration());
  users_ = UsersCa(absl::Hours(100));
  Step(absl::ZeroDuration());
  Step(absl::Minutes(179));
  EXPECT_NE(state_->signer, *users_);
  Step(absl::Minutes(1));
  EXPECT_EQ(state_->signer, *users_);
}

TEST_F(Rotation, StateOfALaterReleaseIsNotTakenForDamage) {
  EXPECT_TRUE(absl::IsFailedPrecondition(ParseState(R"({"format": 2})").status()));
  Step(absl::ZeroDuration());
  const std::string text = FormatState(*state_);
  const absl::Status status = ParseState(text.substr(0, text.size() - 9)).status();
  EXPECT_EQ(status, absl::InvalidArgumentError("it is not JSON"));
}

}  // namespace
}  // namespace outrider::identity
