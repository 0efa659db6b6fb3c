#include "metrics/exposition.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace outrider::metrics {
namespace {

using ::testing::HasSubstr;

constexpr Family kThings = {"things", "Some things."};

TEST(Exposition, SumsWhatSharesAFamilyAndLabels) {
  Exposition exposition;
  exposition.AddCounter(kThings, {{"kind", "a"}}, 2);
  exposition.AddCounter(kThings, {{"kind", "b"}}, 7);
  exposition.AddCounter(kThings, {{"kind", "a"}}, 3);
  EXPECT_EQ(exposition.Serialize(),
            "# HELP things Some things.\n"
            "# TYPE things counter\n"
            "things{kind=\"a\"} 5\n"
            "things{kind=\"b\"} 7\n");
}

TEST(Exposition, OneWorkersGaugeMayBeNegative) {
  Exposition exposition;
  exposition.AddGauge(kThings, {}, -2);
  exposition.AddGauge(kThings, {}, 6);
  EXPECT_THAT(exposition.Serialize(), HasSubstr("# TYPE things gauge\nthings 4\n"));
}

TEST(Exposition, LargeCountsKeepEveryDigit) {
  Exposition exposition;
  exposition.AddCounter(kThings, {}, 123'456'789'012'345);
  EXPECT_THAT(exposition.Serialize(), HasSubstr("things 123456789012345\n"));
}

TEST(Exposition, EscapesLabelValues) {
  Exposition exposition;
  exposition.AddCounter(kThings, {{"route", "a\"} 1\nb\\"}}, 1);
  EXPECT_THAT(exposition.Serialize(), HasSubstr(R"(things{route="a\"} 1\nb\\"} 1)"));
}

TEST(Exposition, HistogramBucketsAreCumulativeAndInSeconds) {
  using std::chrono::milliseconds;
  LongTimeHistogram first;
  LongTimeHistogram second;
  first.Observe(milliseconds(250));
  second.Observe(milliseconds(750));
  second.Observe(milliseconds(99'000));
  Exposition exposition;
  exposition.AddHistogram(kThings, {}, first);
  exposition.AddHistogram(kThings, {}, second);
  const std::string text = exposition.Serialize();
  EXPECT_THAT(text, HasSubstr("# TYPE things histogram\nthings_count 3\nthings_sum 100\n"));
  EXPECT_THAT(text, HasSubstr("things_bucket{le=\"0.0025\"} 0\n"));
  EXPECT_THAT(text, HasSubstr("things_bucket{le=\"0.25\"} 1\n"));
  EXPECT_THAT(text, HasSubstr("things_bucket{le=\"60\"} 2\nthings_bucket{le=\"+Inf\"} 3\n"));
}

TEST(Exposition, FineHistogramIsWrittenAsACoarseOneWouldBe) {
  FineTimeHistogram fine;
  ShortTimeHistogram coarse;
  for (uint64_t time = 1; time < 20'000'000'000; time += time / 7 + 1) {
    fine.Observe(time);
    coarse.Observe(time);
  }
  Exposition folded;
  Exposition direct;
  folded.AddHistogram({kThings.name, kThings.help, ShortTimeScale::kBounds}, {}, fine);
  direct.AddHistogram(kThings, {}, coarse);
  EXPECT_EQ(folded.Serialize(), direct.Serialize());
}

TEST(Exposition, SinceLeavesWhatCountersGainedAndGaugesAsTheyAre) {
  constexpr Family kLevel = {"level", ""};
  Exposition before;
  Exposition after;
  before.AddCounter(kThings, {{"kind", "kept"}}, 2);
  before.AddCounter(kThings, {{"kind", "gone"}}, 9);
  before.AddCounter(kThings, {{"kind", "restarted"}}, 9);
  before.AddGauge(kLevel, {}, 8);
  after.AddCounter(kThings, {{"kind", "kept"}}, 5);
  after.AddCounter(kThings, {{"kind", "new"}}, 4);
  after.AddCounter(kThings, {{"kind", "restarted"}}, 0);
  after.AddGauge(kLevel, {}, 6);
  const Exposition gained = after.Since(before);
  EXPECT_EQ(gained.SumBy("things", "kind")["kept"].value, 3);
  EXPECT_EQ(gained.Sum("things").value, 7);
  EXPECT_EQ(gained.Sum("level").value, 6);
  EXPECT_EQ(gained.Sum("absent").value, 0);
}

TEST(Distribution, QuantilesAreOfWhatWasObservedSinceAnEarlierCopy) {
  FineTimeHistogram times;
  EXPECT_EQ(Distribution::Of(times).Quantile(0.99), 0);
  for (int i = 0; i < 1000; ++i) times.Observe(std::chrono::hours(1));
  const Distribution earlier = Distribution::Of(times);
  EXPECT_EQ(earlier.Quantile(0.5), FineTimeScale::kBounds.back());
  for (int i = 1; i <= 1000; ++i) times.Observe(std::chrono::microseconds(i));
  Distribution later = Distribution::Of(times);
  later.Subtract(earlier);
  EXPECT_EQ(later.total(), 1000);
  EXPECT_NEAR(later.Quantile(0.4), 400'000, 1);
  EXPECT_NEAR(later.Quantile(0.99), 990'000, 1);
}

}  // namespace
}  // namespace outrider::metrics
