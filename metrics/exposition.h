#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "metrics/cells.h"
#include "metrics/distribution.h"

namespace outrider::metrics {

struct Family {
  std::string_view name;
  std::string_view help;
  // Which of a histogram's bounds to write as text. Empty means all.
  std::span<const uint64_t> bounds = {};
};

using Labels = std::vector<std::pair<std::string_view, std::string>>;

// One scrape. Values given for the same family and labels are summed, which is how the workers'
// cells become one series. Family and label names must outlive it.
class Exposition {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  struct Series {
    double value = 0;           // Of a counter or a gauge.
    Distribution distribution;  // Of a histogram.
  };

  void AddCounter(const Family& family, const Labels& labels, double value);
  void AddGauge(const Family& family, const Labels& labels, double value);

  template <typename Scale>
  void AddHistogram(const Family& family, const Labels& labels, const Histogram<Scale>& cells) {
    Find(family, Type::kHistogram, labels).distribution.Add(Distribution::Of(cells));
  }

  // With counters and histograms reduced to what they have gained since `earlier`.
  Exposition Since(const Exposition& earlier) const;

  // The series of the family of that name: each, their sum, and their sums by one label's value.
  const std::map<Labels, Series>& Select(std::string_view family) const;
  Series Sum(std::string_view family) const;
  std::map<std::string, Series> SumBy(std::string_view family, std::string_view label) const;

  // In Prometheus' text format.
  std::string Serialize() const;

 private:
  enum class Type : uint8_t { kCounter, kGauge, kHistogram };

  struct Table {
    Family family;
    Type type = Type::kCounter;
    std::map<Labels, Series> series;
  };

  Series& Find(const Family& family, Type type, const Labels& labels);

  std::map<std::string_view, Table> tables_;
};

}  // namespace outrider::metrics
