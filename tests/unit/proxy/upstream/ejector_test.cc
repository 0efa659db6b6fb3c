#include "proxy/upstream/ejector.h"

#include <gtest/gtest.h>

#include <barrier>
#include <chrono>
#include <cstddef>
#include <thread>

#include "tests/unit/proxy/upstream/numbered_endpoints.h"

namespace outrider::upstream {
namespace {

using namespace std::chrono_literals;

class EjectorTest : public testing::Test {
 protected:
  discovery::Endpoint& At(size_t index) const { return *set_.resolutions[index].endpoints[0]; }

  // Returns whether the last of the failures ejected it.
  bool Fail(size_t index, int times = 3, bool reachable = true) const {
    bool ejected = false;
    while (times-- > 0) {
      ejected = Ejector(settings_, set_).OnFailure(At(index), "it broke", reachable, now_);
    }
    return ejected;
  }

  Ejection settings_ = {.consecutive_failures = 3, .duration = 10s, .max_percent = 50};
  discovery::EndpointSet set_ = NumberedEndpoints(4);
  MonotonicTime now_ = MonotonicTime() + 1h;
};

TEST_F(EjectorTest, OnlyFailuresInARowEject) {
  EXPECT_FALSE(Fail(0, 2));
  EXPECT_EQ(At(0).LastError(), "it broke");
  Ejector::OnSuccess(At(0), now_);
  EXPECT_FALSE(Fail(0, 2));
  EXPECT_TRUE(Fail(0, 1));
  EXPECT_TRUE(At(0).ejected(now_ + 9s));
  EXPECT_FALSE(At(0).ejected(now_ + 10s));
}

TEST_F(EjectorTest, OneThatIsJustBackGoesAtOnceAndForLongerUpToSixTimes) {
  ASSERT_TRUE(Fail(0));
  for (const Duration expected : {20s, 30s, 40s, 50s, 60s, 60s}) {
    now_ = At(0).ejected_until;
    ASSERT_TRUE(Fail(0, 1));
    EXPECT_EQ(At(0).ejected_until.load() - now_, expected);
  }
}

TEST_F(EjectorTest, RequestsThatEndDuringAnEjectionChangeNothing) {
  ASSERT_TRUE(Fail(0));
  EXPECT_FALSE(Fail(0));
  Ejector::OnSuccess(At(0), now_);
  now_ += 10s;
  EXPECT_TRUE(Fail(0, 1));
}

TEST_F(EjectorTest, ASuccessAfterItsReturnClearsItsRecord) {
  ASSERT_TRUE(Fail(0));
  now_ += 10s;
  Ejector::OnSuccess(At(0), now_);
  EXPECT_FALSE(Fail(0, 2));
  EXPECT_TRUE(Fail(0, 1));
  EXPECT_EQ(At(0).ejected_until.load() - now_, 10s);
}

TEST_F(EjectorTest, OnlyUnreachableEndpointsGoBeyondMaxPercentAndNeverTheLast) {
  EXPECT_TRUE(Fail(0));
  EXPECT_TRUE(Fail(1));
  EXPECT_FALSE(Fail(2));
  EXPECT_TRUE(Fail(2, 3, /*reachable=*/false));
  EXPECT_FALSE(Fail(3, 3, /*reachable=*/false));
  EXPECT_TRUE(At(3).usable(now_));
}

TEST_F(EjectorTest, AnUnhealthyEndpointDoesNotCountAsOneThatIsLeft) {
  set_ = NumberedEndpoints(2);
  At(1).check = discovery::Endpoint::Check::kFailing;
  EXPECT_FALSE(Fail(0));
}

TEST_F(EjectorTest, ALimitOfZeroTurnsItOff) {
  settings_.consecutive_failures = 0;
  Fail(0, 100);
  EXPECT_TRUE(At(0).usable(now_));
}

TEST_F(EjectorTest, TwoWorkersNeverEjectOneEachOfTheLastTwo) {
  constexpr int kRounds = 2000;
  set_ = NumberedEndpoints(2);
  settings_.consecutive_failures = 1;
  int ejections = 0;
  std::barrier round(2, [&]() noexcept {
    const int ejected = (At(0).ejected(now_) ? 1 : 0) + (At(1).ejected(now_) ? 1 : 0);
    EXPECT_LT(ejected, 2);
    ejections += ejected;
    now_ += 1h;
  });
  const auto work = [&](size_t index) {
    for (int i = 0; i < kRounds; ++i) {
      Fail(index, 1, /*reachable=*/false);
      round.arrive_and_wait();
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  EXPECT_GT(ejections, 0);
}

}  // namespace
}  // namespace outrider::upstream
