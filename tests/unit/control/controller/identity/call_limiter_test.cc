#include "control/controller/identity/call_limiter.h"

#include "gtest/gtest.h"

namespace outrider::identity {
namespace {

TEST(CallLimiter, AllowsEachTokenABurstAndThenOneCallAnInterval) {
  CallLimiter limiter;
  const CallLimiter::Clock::time_point now{std::chrono::hours(1)};
  for (int i = 0; i < CallLimiter::kBurst; ++i) EXPECT_TRUE(limiter.Admit("a", now));
  EXPECT_FALSE(limiter.Admit("a", now));
  EXPECT_TRUE(limiter.Admit("b", now));
  EXPECT_TRUE(limiter.Admit("a", now + CallLimiter::kInterval));
  EXPECT_FALSE(limiter.Admit("a", now + CallLimiter::kInterval));
}

TEST(CallLimiter, ForgetsTokensThatHaveRested) {
  CallLimiter limiter;
  CallLimiter::Clock::time_point now{std::chrono::hours(1)};
  for (int i = 0; i < 10'000; ++i) {
    EXPECT_TRUE(limiter.Admit(std::to_string(i), now += CallLimiter::kInterval / 100));
  }
  EXPECT_LE(limiter.remembered(), 200);
}

}  // namespace
}  // namespace outrider::identity
