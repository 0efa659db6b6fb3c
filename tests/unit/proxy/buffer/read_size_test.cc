#include "proxy/buffer/read_size.h"

#include <gtest/gtest.h>

#include <random>

namespace outrider {
namespace {

using Change = ReadSize::Change;

constexpr size_t kKiB = 1024;
constexpr ReadSize::Bounds kDefaults = {8 * kKiB, 128 * kKiB};

// Enough reads for the average to settle, whatever its weight. Each brings at most `available`.
size_t Settle(ReadSize& size, size_t available, ReadSize::Bounds bounds = kDefaults) {
  for (int i = 0; i < 200; ++i) size.Record(std::min(available, size.Get(bounds)), bounds);
  return size.Get(bounds);
}

TEST(ReadSize, StartsAtTheMinimum) { EXPECT_EQ(ReadSize().Get(kDefaults), 8 * kKiB); }

TEST(ReadSize, OneFullReadDoesNotGrowIt) {
  EXPECT_EQ(ReadSize().Record(8 * kKiB, kDefaults), Change::kNone);
}

TEST(ReadSize, GrowsOnceAverageExceedsNinetyPercent) {
  ReadSize size;
  EXPECT_EQ(Settle(size, 8 * kKiB * 89 / 100), 8 * kKiB);
  EXPECT_EQ(Settle(size, 8 * kKiB * 91 / 100), 16 * kKiB);
}

TEST(ReadSize, ShrinksOnceAverageFallsBelowFortyPercent) {
  ReadSize size;
  EXPECT_EQ(Settle(size, 1024 * kKiB), 128 * kKiB);
  EXPECT_EQ(Settle(size, 128 * kKiB * 41 / 100), 128 * kKiB);
  EXPECT_EQ(Settle(size, 128 * kKiB * 39 / 100), 64 * kKiB);
  EXPECT_EQ(Settle(size, 100), 8 * kKiB);
}

TEST(ReadSize, EqualBoundsFixIt) {
  ReadSize size;
  for (const size_t received : {8 * kKiB, size_t{1}}) {
    for (int i = 0; i < 50; ++i) {
      ASSERT_EQ(size.Record(received, {8 * kKiB, 8 * kKiB}), Change::kNone);
    }
  }
}

TEST(ReadSize, NewBoundsApplyAtOnce) {
  ReadSize size;
  Settle(size, 1024 * kKiB);
  EXPECT_EQ(size.Get({8 * kKiB, 20'000}), 20'000);
  EXPECT_EQ(size.Get({256 * kKiB, 512 * kKiB}), 256 * kKiB);
}

TEST(ReadSize, OnlyDoublesOrHalvesWithinItsBoundsAndSaysWhich) {
  constexpr ReadSize::Bounds kBounds = {3000, 100'000};
  std::mt19937 random(1);
  ReadSize size;
  for (int i = 0; i < 5000; ++i) {
    const size_t before = size.Get(kBounds);
    const bool bulk = i / 100 % 2 == 0;
    const Change change = size.Record(bulk ? before : 1 + random() % before, kBounds);
    const size_t expected = change == Change::kGrew     ? std::min(before * 2, kBounds.max)
                            : change == Change::kShrank ? std::max(before / 2, kBounds.min)
                                                        : before;
    ASSERT_EQ(size.Get(kBounds), expected);
    ASSERT_EQ(change == Change::kNone, expected == before);
  }
}

}  // namespace
}  // namespace outrider
