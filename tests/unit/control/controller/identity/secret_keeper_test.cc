#include "control/controller/identity/secret_keeper.h"

#include "absl/strings/match.h"
#include "gtest/gtest.h"

namespace outrider::identity {
namespace {

// An API server that holds one Secret, and has a clock.
class OneSecretApi : public kube::Api {
 public:
  absl::StatusOr<kube::Json> Call(const Request& request) override {
    if (absl::EndsWith(request.target, "/selfsubjectreviews")) {
      kube::Json review;
      review["metadata"]["creationTimestamp"] = x509::Timestamp(now);
      return review;
    }
    if (!request.body.empty()) {
      secret = *kube::ParseJson(request.body);
      ++writes;
    }
    if (secret.is_null()) return absl::NotFoundError("no Secret");
    return secret;
  }

  absl::Status Watch(const Request& /*request*/, absl::FunctionRef<void()> /*on_open*/,
                     absl::FunctionRef<void(const kube::Json&)> /*on_event*/) override {
    return absl::UnimplementedError("nothing is watched");
  }

  absl::Time now = absl::FromUnixSeconds(2'000'000'000);
  kube::Json secret;
  int writes = 0;
};

class ReplicasClocks : public testing::Test {
 protected:
  static constexpr absl::Duration kYears = absl::Hours(24 * 1000);

  OneSecretApi api_;
  SecretKeeper right_{api_, {.trust_domain = "a"}, {"a"}};
  SecretKeeper wrong_{api_, {.trust_domain = "a"}, {"a"}};
};

TEST_F(ReplicasClocks, OneThatIsWrongChangesNothingAndSaysWhy) {
  ASSERT_TRUE(right_.Step(api_.now, {}).ok());
  for (const absl::Duration error : {kYears, -kYears}) {
    const absl::Status status = wrong_.Step(api_.now + error, {});
    EXPECT_TRUE(absl::StrContains(status.message(), "its clock is over 2m")) << status;
  }
  EXPECT_EQ(api_.writes, 1);
}

TEST_F(ReplicasClocks, RootThatAWrongOneMadeIsReplacedOnce) {
  ASSERT_TRUE(wrong_.Step(api_.now + kYears, {}).ok());
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_TRUE(right_.Step(api_.now, {}).ok());
    EXPECT_FALSE(wrong_.Step(api_.now + kYears, {}).ok());
  }
  EXPECT_EQ(api_.writes, 2);
  EXPECT_TRUE(IssueServing(right_.state()->signer, {"a"}, api_.now).ok());
}

}  // namespace
}  // namespace outrider::identity
