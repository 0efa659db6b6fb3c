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

}  // namespace
}  // namespace outrider::metrics
