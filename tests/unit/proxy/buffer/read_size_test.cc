#include "proxy/buffer/read_size.h"

#include <gtest/gtest.h>

#include <random>

namespace outrider {
namespace {

using Change = ReadSize::Change;

constexpr size_t kKibibyte = 1024;
constexpr ReadSize::Bounds kDefaults = {8 * kKibibyte, 128 * kKibibyte};

// Enough reads for the average to settle, whatever its weight. Each brings at most `available`.
size_t Settle(ReadSize& size, size_t available, ReadSize::Bounds bounds = kDefaults) {
  for (int i = 0; i < 200; ++i) size.Record(std::min(available, size.Get(bounds)), bounds);
  return size.Get(bounds);
}

TEST(ReadSize, StartsAtTheMinimum) { EXPECT_EQ(ReadSize().Get(kDefaults), 8 * kKibibyte); }

TEST(ReadSize, OneFullReadDoesNotGrowIt) {
  EXPECT_EQ(ReadSize().Record(8 * kKibibyte, kDefaults), Change::kNone);
}

TEST(ReadSize, GrowsOnceAverageExceedsNinetyPercent) {
  ReadSize size;
  EXPECT_EQ(Settle(size, 8 * kKibibyte * 89 / 100), 8 * kKibibyte);
  EXPECT_EQ(Settle(size, 8 * kKibibyte * 91 / 100), 16 * kKibibyte);
}

TEST(ReadSize, ShrinksOnceAverageFallsBelowFortyPercent) {
  ReadSize size;
  EXPECT_EQ(Settle(size, 1024 * kKibibyte), 128 * kKibibyte);
  EXPECT_EQ(Settle(size, 128 * kKibibyte * 41 / 100), 128 * kKibibyte);
  EXPECT_EQ(Settle(size, 128 * kKibibyte * 39 / 100), 64 * kKibibyte);
  EXPECT_EQ(Settle(size, 100), 8 * kKibibyte);
}

TEST(ReadSize, EqualBoundsFixIt) {
  ReadSize size;
  for (const size_t received : {8 * kKibibyte, size_t{1}}) {
    for (int i = 0; i < 50; ++i) {
      ASSERT_EQ(size.Record(received, {8 * kKibibyte, 8 * kKibibyte}), Change::kNone);
    }
  }
}

TEST(ReadSize, NewBoundsApplyAtOnce) {
  ReadSize size;
  Settle(size, 1024 * kKibibyte);
  EXPECT_EQ(size.Get({8 * kKibibyte, 20'000}), 20'000);
  EXPECT_EQ(size.Get({256 * kKibibyte, 512 * kKibibyte}), 256 * kKibibyte);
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
