#include "proxy/pipeline/deadlines.h"

#include <gtest/gtest.h>

#include <chrono>

namespace outrider::pipeline {
namespace {

using std::chrono::seconds;
using Kind = Deadlines::Expiry::Kind;

class DeadlinesTest : public testing::Test {
 protected:
  static MonotonicTime At(int second) { return MonotonicTime() + seconds(second); }

  MonotonicTime RenewAt(int second, bool request_blocked = false) {
    return deadlines_.Renew(progress_, request_blocked, options_, At(second));
  }
  Deadlines::Expiry ExpireAt(int second, Deadlines::Blocked blocked = {}) {
    return deadlines_.Expire(progress_, blocked, options_, At(second));
  }

  Deadlines deadlines_;
  Progress progress_ = {.forwarded = true};
  Options::Http options_ = {.stall_timeout = seconds(60)};
};

TEST_F(DeadlinesTest, ByDefaultAnAnswerAndABodyOfUnknownLengthMayTakeForEver) {
  EXPECT_EQ(RenewAt(0), kNever);
  progress_.request_ended = true;
  EXPECT_EQ(RenewAt(1), kNever);
}

TEST_F(DeadlinesTest, ABodyOfDeclaredLengthStallsOnlyWhileItIsWanted) {
  progress_.request_sized = true;
  EXPECT_EQ(RenewAt(5), At(65));
  EXPECT_EQ(ExpireAt(65, {.request = true}).kind, Kind::kNone);
  EXPECT_EQ(ExpireAt(65).failure.status, 408);
  progress_.awaits_continue = true;
  EXPECT_EQ(ExpireAt(65).kind, Kind::kNone);
}

TEST_F(DeadlinesTest, TheResponseTimeoutRunsFromTheRequestsEndAndIsTheEndpointsFault) {
  options_.response_timeout = seconds(10);
  progress_.request_ended = true;
  EXPECT_EQ(RenewAt(1), At(11));
  EXPECT_EQ(RenewAt(7), At(11));
  const Deadlines::Expiry expiry = ExpireAt(11);
  EXPECT_EQ(expiry.failure.limit, Limit::kResponseTimeout);
  EXPECT_TRUE(expiry.blames_endpoint);
}

TEST_F(DeadlinesTest, TheShorterLimitForTheWholeAppliesAndOnlyTheRoutesBlames) {
  progress_.request_ended = true;
  deadlines_.LimitWhole(At(0), seconds(3), seconds(5));
  EXPECT_EQ(RenewAt(1), At(3));
  EXPECT_TRUE(ExpireAt(3).blames_endpoint);
  deadlines_.LimitWhole(At(0), seconds(3), seconds(2));
  EXPECT_EQ(RenewAt(1), At(2));
  EXPECT_EQ(ExpireAt(2).failure.status, 504);
  EXPECT_FALSE(ExpireAt(2).blames_endpoint);
}

TEST_F(DeadlinesTest, AnUploadThatOutlastsItsAnswerIsGivenUpOnlyIfTheClientStops) {
  progress_.response_begun = progress_.response_ended = true;
  EXPECT_EQ(RenewAt(0), At(60));
  EXPECT_EQ(ExpireAt(60, {.request = true}).kind, Kind::kNone);
  EXPECT_EQ(ExpireAt(60).kind, Kind::kAbandonUpload);
}

}  // namespace

}  // namespace outrider::pipeline
