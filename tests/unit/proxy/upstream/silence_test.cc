#include "proxy/upstream/silence.h"

#include <gtest/gtest.h>

#include <chrono>

namespace outrider::upstream {
namespace {

using namespace std::chrono_literals;

class SilenceTest : public testing::Test {
 protected:
  using enum Silence::Step;

  static constexpr Silence::Signs kHttp1 = {};
  static constexpr Silence::Signs kHttp1Lost = {.unreachable = true};
  static constexpr Silence::Signs kHttp2 = {.answers_probes = true};
  static constexpr Silence::Signs kHttp2Lost = {.answers_probes = true, .unreachable = true};

  static MonotonicTime At(Duration time) { return MonotonicTime() + 1h + time; }

  // A request at 0 s has no answer by 5 s. Returns the verdict.
  Silence::Step Ignore(Silence::Signs signs) {
    silence_.OnRequest(At(0s));
    EXPECT_EQ(silence_.next_check(At(0s)), At(2s));
    EXPECT_EQ(silence_.Check(signs, At(1s)), kNothing);
    EXPECT_EQ(silence_.Check(signs, At(2s)), kProbe);
    silence_.OnRequest(At(4s));  // Later requests put nothing off.
    EXPECT_EQ(silence_.Check(signs, At(4s)), kNothing);
    return silence_.Check(signs, At(5s));
  }

  Silence silence_;
};

TEST_F(SilenceTest, APeerThatAnswersTheProbeIsNotProbedAgainWithoutARequest) {
  silence_.OnRequest(At(0s));
  EXPECT_EQ(silence_.Check(kHttp2, At(2s)), kProbe);
  silence_.OnHeard();
  for (const auto time : {5s, 60s, 3600s}) EXPECT_EQ(silence_.Check(kHttp2, At(time)), kNothing);
}

TEST_F(SilenceTest, ASlowHttp1ApplicationIsNotSilent) {
  EXPECT_EQ(Ignore(kHttp1), kNothing);
  EXPECT_TRUE(silence_.trusted());
}

TEST_F(SilenceTest, APausedHttp2ApplicationIsSilentButNeverGivenUp) {
  EXPECT_EQ(Ignore(kHttp2), kFallSilent);
  EXPECT_EQ(silence_.Check(kHttp2, At(1h)), kNothing);
  EXPECT_EQ(silence_.Check(kHttp2Lost, At(1h + 1s)), kNothing);
  EXPECT_TRUE(silence_.silent());
  silence_.OnHeard();
  EXPECT_TRUE(silence_.trusted());
}

TEST_F(SilenceTest, APeerThatTcpCannotReachIsGivenUpAfterTwentySeconds) {
  EXPECT_EQ(Ignore(kHttp2Lost), kFallSilent);
  EXPECT_EQ(silence_.Check(kHttp2Lost, At(19s)), kNothing);
  EXPECT_EQ(silence_.Check(kHttp2Lost, At(20s)), kGiveUp);
}

TEST_F(SilenceTest, AnHttp1PeerRecoversWhenTcpReachesItAgain) {
  EXPECT_EQ(Ignore(kHttp1Lost), kFallSilent);
  EXPECT_EQ(silence_.Check(kHttp1, At(6s)), kRecover);
  EXPECT_TRUE(silence_.trusted());
}

TEST_F(SilenceTest, APeerThatVanishesLongAfterTheRequestIsFoundByTcp) {
  EXPECT_EQ(Ignore(kHttp1), kNothing);
  EXPECT_EQ(silence_.Check(kHttp1Lost, At(1h)), kFallSilent);
}

}  // namespace
}  // namespace outrider::upstream
