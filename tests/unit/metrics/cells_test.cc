#include "metrics/cells.h"

#include <gtest/gtest.h>

#include <limits>
#include <map>
#include <thread>

namespace outrider::metrics {
namespace {

template <typename Scale>
size_t BucketOf(uint64_t value) {
  Histogram<Scale> histogram;
  histogram.Observe(value);
  size_t bucket = 0;
  while (histogram.count(bucket) == 0) ++bucket;
  return bucket;
}

template <typename Scale>
void ExpectInclusiveBounds() {
  EXPECT_EQ(BucketOf<Scale>(0), 0);
  for (size_t i = 0; i < Scale::kBounds.size(); ++i) {
    EXPECT_EQ(BucketOf<Scale>(Scale::kBounds[i] - 1), i);
    EXPECT_EQ(BucketOf<Scale>(Scale::kBounds[i]), i);
    EXPECT_EQ(BucketOf<Scale>(Scale::kBounds[i] + 1), i + 1);
  }
  EXPECT_EQ(BucketOf<Scale>(std::numeric_limits<uint64_t>::max()), Scale::kBounds.size());
}

std::map<uint32_t, uint64_t> Contents(const SparseCounters& counters) {
  std::map<uint32_t, uint64_t> contents;
  counters.ForEach([&](uint32_t key, uint64_t count) { contents[key] += count; });
  return contents;
}

TEST(Histogram, BucketIncludesItsUpperBoundOnEveryScale) {
  ExpectInclusiveBounds<ShortTimeScale>();
  ExpectInclusiveBounds<FineTimeScale>();
  ExpectInclusiveBounds<LongTimeScale>();
  ExpectInclusiveBounds<SizeScale>();
}

TEST(Histogram, CountsANegativeTimeAsZero) {
  ShortTimeHistogram histogram;
  histogram.Observe(std::chrono::nanoseconds(-5));
  EXPECT_EQ(histogram.count(0), 1);
  EXPECT_EQ(histogram.sum(), 0);
}

TEST(SparseCounters, CountsEachKeyApart) {
  SparseCounters counters;
  EXPECT_TRUE(Contents(counters).empty());
  for (const uint32_t key : {200, 404, 200, 0, 200}) counters.Add(key);
  EXPECT_EQ(Contents(counters), (std::map<uint32_t, uint64_t>{{0, 1}, {200, 3}, {404, 1}}));
}

TEST(SparseCounters, AnotherThreadNeverSeesAKeyBeforeItsFirstCount) {
  constexpr uint32_t kKeys = 300;
  SparseCounters counters;
  const std::jthread writer([&] {
    for (uint32_t key = 0; key < kKeys; ++key) counters.Add(key);
  });
  for (size_t seen = 0; seen < kKeys;) {
    const auto contents = Contents(counters);
    ASSERT_GE(contents.size(), seen);
    for (const auto& [key, count] : contents) ASSERT_EQ(count, 1) << key;
    seen = contents.size();
  }
}

}  // namespace
}  // namespace outrider::metrics
