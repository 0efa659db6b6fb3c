#include <gtest/gtest.h>

#include <chrono>

#include "proxy/http2/flood_guard.h"
#include "proxy/http2/send_window.h"

namespace outrider::http2 {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Waste = FloodGuard::Waste;

constexpr MonotonicTime kOrigin = MonotonicTime(seconds(1000));

// How many it takes in one instant without passing a limit.
int Tolerated(FloodGuard guard, FloodGuard::Waste waste, MonotonicTime now = kOrigin) {
  int count = -1;
  for (; !guard.exceeded(); ++count) guard.Count(waste, {}, now);
  return count;
}

void Repeat(FloodGuard& guard, FloodGuard::Waste waste, int count) {
  while (count-- > 0) guard.Count(waste, {}, kOrigin);
}

TEST(FloodGuard, EachKindHasItsOwnRateAndNamesIt) {
  const struct {
    FloodGuard::Waste waste;
    int rate;
    Limit limit;
  } cases[] = {{Waste::kFrame, 1000, Limit::kMaxReceivedFrameRate},
               {Waste::kReset, 10, Limit::kMaxResetStreamRate},
               {Waste::kCancel, 500, Limit::kMaxCancelStreamRate}};
  FloodGuard full;
  for (const auto& each : cases) Repeat(full, each.waste, each.rate);
  EXPECT_FALSE(full.exceeded());
  for (const auto& each : cases) {
    EXPECT_EQ(Tolerated(full, each.waste, kOrigin + seconds(10)), each.rate);
    FloodGuard guard = full;
    guard.Count(each.waste, {}, kOrigin + milliseconds(9999));
    EXPECT_EQ(guard.exceeded(), each.limit);
  }
}

TEST(FloodGuard, DataEarnsItsUpdatesAndPingsHoweverLongItGoesOn) {
  for (const size_t size : {1, 16384}) {
    FloodGuard guard;
    for (int frame = 0; frame < 1'000'000; ++frame) {
      guard.OnDataSent(size);
      Repeat(guard, Waste::kWindowUpdate, 2);
      Repeat(guard, Waste::kFrame, 1);
    }
    EXPECT_EQ(guard.wasted(), 0);
  }
}

TEST(FloodGuard, ALargeFrameEarnsManyUpdatesButNoMorePings) {
  FloodGuard guard;
  guard.OnDataSent(16384);
  EXPECT_EQ(Tolerated(guard, Waste::kFrame), 1002);
  EXPECT_GT(Tolerated(guard, Waste::kWindowUpdate), 1064);
}

TEST(FloodGuard, ACompletedStreamEarnsOneCancelAndOneMistake) {
  FloodGuard guard;
  for (int stream = 0; stream < 7; ++stream) guard.OnStreamCompleted();
  EXPECT_EQ(Tolerated(guard, Waste::kCancel), 507);
  EXPECT_EQ(Tolerated(guard, Waste::kReset), 17);
}

TEST(FloodGuard, SavingsAreBounded) {
  FloodGuard guard;
  for (int stream = 0; stream < 1'000'000; ++stream) {
    guard.OnStreamOpened();
    guard.OnStreamCompleted();
  }
  EXPECT_EQ(Tolerated(guard, Waste::kFrame), 131'072 + 1000);
  EXPECT_EQ(Tolerated(guard, Waste::kCancel), 10'000 + 500);
}

TEST(FloodGuard, BlamelessRefusalsAreFreeButNotWithoutEnd) {
  EXPECT_EQ(Tolerated({}, Waste::kRefusal), 4096 + 10);
}

TEST(FloodGuard, LateDataIsExcusedUpToTheWindowThatItsStreamHad) {
  FloodGuard guard;
  guard.OnResetSent(100);
  guard.OnResetSent(-5);
  EXPECT_FALSE(guard.ExcuseLateData(0));
  EXPECT_TRUE(guard.ExcuseLateData(100));
  EXPECT_FALSE(guard.ExcuseLateData(1));
}

TEST(FloodGuard, AFloodPersistsOnceAThousandOfAnyKindHaveFollowedTheLimit) {
  FloodGuard guard;
  Repeat(guard, Waste::kFrame, 900);
  Repeat(guard, Waste::kReset, 11);
  for (const auto waste : {Waste::kFrame, Waste::kReset, Waste::kRefusal, Waste::kCancel})
    Repeat(guard, waste, 250);
  EXPECT_FALSE(guard.persists());
  Repeat(guard, Waste::kFrame, 1);
  EXPECT_TRUE(guard.persists());
  EXPECT_EQ(guard.exceeded(), Limit::kMaxResetStreamRate);
}

TEST(FloodGuard, ACallerWithADeadlineMayGiveUpSooner) {
  EXPECT_TRUE(FloodGuard::IsHasty(milliseconds(99), /*has_deadline=*/false));
  EXPECT_FALSE(FloodGuard::IsHasty(milliseconds(100), /*has_deadline=*/false));
  EXPECT_TRUE(FloodGuard::IsHasty(milliseconds(9), /*has_deadline=*/true));
  EXPECT_FALSE(FloodGuard::IsHasty(milliseconds(10), /*has_deadline=*/true));
}

constexpr size_t kMuch = 1 << 20;

// Grants, and returns whether a long queue may then move.
bool Opens(SendWindow& window, int64_t grant, uint64_t threshold = 16384) {
  EXPECT_TRUE(window.Grant(grant, threshold, kOrigin));
  return window.Allows(kMuch);
}

SendWindow UsedUp(uint32_t size) {
  SendWindow window(size);
  window.Consume(size);
  return window;
}

TEST(SendWindow, ReopensAtTheThresholdAndIsThenUsedToTheLastByte) {
  SendWindow window = UsedUp(65535);
  EXPECT_FALSE(Opens(window, 16383));
  EXPECT_TRUE(window.Allows(16383));
  EXPECT_TRUE(Opens(window, 1));
  window.Consume(16383);
  EXPECT_TRUE(window.Allows(kMuch));
  window.Consume(1);
  EXPECT_FALSE(Opens(window, 1));
  EXPECT_TRUE(Opens(window, 1, /*threshold=*/0));
}

TEST(SendWindow, NeverHoldsBackAPeerThatReturnsHalfOfASmallWindow) {
  for (const uint32_t size : {16, 100, 1023, 16383}) {
    SendWindow window = UsedUp(size);
    EXPECT_FALSE(Opens(window, size / 2 - 1));
    EXPECT_TRUE(Opens(window, 1));
  }
}

TEST(SendWindow, WaitsOnlyOnceForAPeerWhoseWindowHasShrunk) {
  SendWindow window = UsedUp(65535);
  EXPECT_FALSE(Opens(window, 500));
  EXPECT_EQ(window.patience_end(), kOrigin + milliseconds(25));
  EXPECT_FALSE(window.GiveUpWaiting());
  window.Consume(500);
  EXPECT_TRUE(Opens(window, 250));
}

TEST(SendWindow, LearnsNothingFromADribble) {
  SendWindow window = UsedUp(1);
  for (int round = 0; round < 3; ++round) {
    for (int grant = 0; grant < 100; ++grant) EXPECT_FALSE(Opens(window, 1));
    EXPECT_TRUE(window.GiveUpWaiting());
    EXPECT_TRUE(window.Allows(kMuch));
    window.Consume(100);
  }
}

}  // namespace
}  // namespace outrider::http2
