#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "proxy/http2/buffer_budget.h"
#include "proxy/http2/receive_window.h"

namespace outrider::http2 {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr ReceiveWindow::Terms kPolicy = {.margin = 100, .maximum = 5000, .threshold = 1000};

TEST(ReceiveWindow, GrantsWhatIsWantedAndTheMarginUpToTheMaximum) {
  ReceiveWindow window(10);
  EXPECT_EQ(window.Replenish(500, kPolicy), 590);
  EXPECT_EQ(window.Replenish(4950, kPolicy), 4400);
  EXPECT_EQ(window.size(), 5000);
}

TEST(ReceiveWindow, SendsNoUpdateWhenItHasRoomForWhatIsWanted) {
  EXPECT_EQ(ReceiveWindow(500).Replenish(500, kPolicy), 0);
  EXPECT_EQ(ReceiveWindow(500).Replenish(501, kPolicy), 101);
}

TEST(ReceiveWindow, SendsNoUpdateWhenNothingIsWanted) {
  EXPECT_EQ(ReceiveWindow(0).Replenish(0, kPolicy), 0);
  EXPECT_EQ(ReceiveWindow(-10).Replenish(0, kPolicy), 0);
  EXPECT_EQ(ReceiveWindow(0).Replenish(1, kPolicy), 101);
}

TEST(ReceiveWindow, SendsNoUpdateWhileAboveTheThreshold) {
  EXPECT_EQ(ReceiveWindow(1001).Replenish(3000, kPolicy), 0);
  EXPECT_EQ(ReceiveWindow(1000).Replenish(3000, kPolicy), 2100);
}

TEST(ReceiveWindow, TakesNothingBackWhenTheMaximumFalls) {
  ReceiveWindow window(900);
  EXPECT_EQ(window.Replenish(3000, {.margin = 0, .maximum = 500, .threshold = 1000}), 0);
  EXPECT_EQ(window.size(), 900);
}

// RFC 9113 §6.9.1.
TEST(ReceiveWindow, AdmitsItsSizeAndNotOneByteMore) {
  ReceiveWindow window(10);
  EXPECT_TRUE(window.Consume(10));
  EXPECT_FALSE(window.Consume(1));
}

// §6.9.2.
TEST(ReceiveWindow, ANegativeOneAdmitsEmptyFramesAndIsRepaidByALegalIncrement) {
  ReceiveWindow window(10);
  window.Shift(-60);
  EXPECT_TRUE(window.Consume(0));
  EXPECT_EQ(window.Replenish(kMaxWindowSize, {.maximum = kMaxWindowSize}), kMaxWindowSize);
  EXPECT_EQ(window.size(), kMaxWindowSize - 50);
}

constexpr MonotonicTime kStart = MonotonicTime() + std::chrono::hours(1);

TEST(Appetite, IsTwiceWhatWasTakenLately) {
  Appetite appetite;
  EXPECT_EQ(appetite.wanted(), 0);
  appetite.Record(100, kStart);
  appetite.Record(200, kStart + milliseconds(249));
  EXPECT_EQ(appetite.wanted(), 600);
  appetite.Record(1, kStart + milliseconds(250));
  EXPECT_EQ(appetite.wanted(), 600);
  appetite.Record(5, kStart + milliseconds(500));
  EXPECT_EQ(appetite.wanted(), 10);
}

TEST(Appetite, ForgetsABurstAfterASilence) {
  Appetite appetite;
  appetite.Record(kMiB, kStart);
  appetite.Record(1, kStart + milliseconds(500));
  EXPECT_EQ(appetite.wanted(), 2);
}

TEST(Appetite, StaysSmallForATrickleHoweverLong) {
  Appetite appetite;
  for (int i = 0; i < 1000; ++i) appetite.Record(100, kStart + i * milliseconds(50));
  EXPECT_EQ(appetite.wanted(), 1000);
}

// A limit for each stream that is never the lowest.
constexpr uint64_t kAmple = uint64_t{1} << 40;

TEST(BufferBudget, EveryStreamHasAShareAndWithTheLoansTheyMakeUpTheBound) {
  for (const uint64_t size : {kMiB, 32 * kMiB + 1, 1024 * kMiB}) {
    for (const uint64_t streams : {1, 3, 256, 10000}) {
      const BufferBudget budget({.max_connection_buffer_size = size}, streams, kAmple);
      EXPECT_GT(budget.initial_window(), 0);
      EXPECT_GT(budget.own_send_room(), 0);
      EXPECT_GE(budget.spare(), size / 8 * 3);
      EXPECT_EQ(streams * (budget.initial_window() + budget.own_send_room()) + budget.spare(),
                size);
    }
  }
}

TEST(BufferBudget, TheFirstWindowIsTheProtocolsDefaultUnlessTheMaximumIsLower) {
  const Options::Http2 defaults;
  EXPECT_EQ(BufferBudget(defaults, defaults.max_concurrent_streams, kAmple).initial_window(),
            65535);
  EXPECT_EQ(BufferBudget({.max_stream_window_size = 1024}, 256, kAmple).initial_window(), 1024);
  EXPECT_EQ(BufferBudget(defaults, 256, /*most_per_stream=*/8192).initial_window(), 8192);
}

TEST(BufferBudget, LendsOnlyWhatExceedsAShareInEitherDirection) {
  BufferBudget budget({}, 256, kAmple);
  const uint64_t lendable = budget.spare();
  BufferBudget::Claim claim;
  budget.Update(claim, budget.initial_window() - 5, 5, budget.own_send_room());
  EXPECT_EQ(budget.spare(), lendable);
  budget.Update(claim, budget.initial_window(), 5, 0);
  EXPECT_EQ(budget.spare(), lendable - 5);
  budget.Update(claim, 0, 0, budget.own_send_room() + lendable - lendable / 4);
  EXPECT_FALSE(budget.nearly_spent());
  budget.Update(claim, 0, 0, budget.own_send_room() + lendable - lendable / 4 + 1);
  EXPECT_TRUE(budget.nearly_spent());
}

TEST(BufferBudget, WindowsThatAreNeverUsedCannotTakeAllThereIsToLend) {
  BufferBudget budget({}, 256, kAmple);
  const uint64_t spare = budget.spare();
  EXPECT_EQ(budget.AffordableWindow(0), budget.initial_window() + spare / 2);
  for (int stream = 0; stream < 256; ++stream) {
    const uint64_t window = budget.AffordableWindow(0);
    EXPECT_GT(window, (stream < 12 ? 2 : 1) * budget.initial_window());
    BufferBudget::Claim claim;
    budget.Update(claim, window, 0, 0);
    EXPECT_EQ(budget.AffordableWindow(window), window);
  }
}

TEST(BufferBudget, LoansOutliveALoweredBoundAndAreRepaidInFull) {
  BufferBudget budget({}, 256, kAmple);
  BufferBudget::Claim claim;
  budget.Update(claim, 4 * kMiB, 0, 0);
  const Options::Http2 lowered = {.max_connection_buffer_size = kMiB};
  budget.Configure(lowered, 256, kAmple);
  EXPECT_EQ(budget.spare(), 0);
  budget.Update(claim, 0, 0, 0);
  EXPECT_EQ(budget.spare(), BufferBudget(lowered, 256, kAmple).spare());
}

// Uses the windows and the budget as a connection does, and keeps the peer's count beside them.
class Accounts {
 public:
  static constexpr size_t kSlots = 8;
  static constexpr Options::Http2 kOptions = {.max_connection_buffer_size = kMiB};

  explicit Accounts(ReceiveWindow::Terms policy) : policy_(policy) {}

  // One stream ends, however far it has got, and another begins; a third moves.
  void Step() {
    Slot& ending = slots_[Below(kSlots)];
    // What was in flight counts against the connection alone.
    if (Below(2) == 0) Send(ending);
    End(ending);
    ending.window = ReceiveWindow(budget.initial_window());
    Update(ending, 0);

    Slot& slot = slots_[Below(kSlots)];
    const uint64_t received = slot.claim.received + Send(slot);
    const bool stalled = Below(3) == 0;
    if (!stalled) {
      const uint64_t affordable =
          std::max<uint64_t>(slot.window.size(), budget.initial_window()) + budget.spare();
      slot.window.Replenish(Below(kMiB / 4), {1024, affordable, kMiB});
    }
    Update(slot, stalled ? received : 0);

    peers_window +=
        connection.Replenish(std::max<uint64_t>(budget.windows(), kDefaultWindowSize), policy_);
  }

  void EndAll() {
    for (Slot& slot : slots_) End(slot);
  }

  BufferBudget budget{kOptions, kSlots, kAmple};
  ReceiveWindow connection{kDefaultWindowSize};
  int64_t peers_window = kDefaultWindowSize;
  bool refused = false;

 private:
  struct Slot {
    ReceiveWindow window{0};
    BufferBudget::Claim claim;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }

  uint32_t Send(Slot& slot) {
    const uint32_t size = Below(std::min(slot.window.size(), peers_window) + 1);
    peers_window -= size;
    if (!connection.Consume(size) || !slot.window.Consume(size)) refused = true;
    return size;
  }

  void Update(Slot& slot, uint64_t held) { budget.Update(slot.claim, slot.window.size(), held, 0); }
  void End(Slot& slot) { budget.Update(slot.claim, 0, 0, 0); }

  const ReceiveWindow::Terms policy_;
  std::array<Slot, kSlots> slots_;
  std::minstd_rand random_{9113};
};

TEST(FlowControl, MillionsOfStreamsThatEndEarlyLeakNoWindowAndNoBudget) {
  for (const ReceiveWindow::Terms policy :
       {ReceiveWindow::Terms{.margin = kMiB / 4, .maximum = kMiB, .threshold = kMiB / 2},
        ReceiveWindow::Terms{.margin = 0, .maximum = kDefaultWindowSize, .threshold = 1000}}) {
    Accounts accounts(policy);
    const BufferBudget& budget = accounts.budget;
    const uint64_t lendable = budget.spare();
    const uint64_t receivable = lendable + Accounts::kSlots * budget.initial_window();
    const uint64_t least = std::min<uint64_t>(policy.threshold + 1, kDefaultWindowSize);
    bool spent = false;
    bool full = false;
    for (int stream = 0; stream < 1'000'000; ++stream) {
      accounts.Step();
      const auto window = static_cast<uint64_t>(accounts.peers_window);
      const uint64_t claimed = budget.windows() + budget.received();
      if (window < least || window > policy.maximum || claimed > receivable) {
        FAIL() << "stream " << stream << ": window " << window << ", claimed " << claimed;
      }
      spent |= budget.spare() == 0;
      full |= window == policy.maximum;
    }
    EXPECT_TRUE(spent && full) << "the run never reached its bounds";
    EXPECT_FALSE(accounts.refused);
    EXPECT_EQ(accounts.connection.size(), accounts.peers_window);
    accounts.EndAll();
    EXPECT_EQ(budget.windows(), 0);
    EXPECT_EQ(budget.received(), 0);
    EXPECT_EQ(budget.spare(), lendable);
  }
}

}  // namespace
}  // namespace outrider::http2
