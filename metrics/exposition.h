#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "metrics/cells.h"

namespace outrider::metrics {

struct Family {
  std::string_view name;
  std::string_view help;
};

using Labels = std::vector<std::pair<std::string_view, std::string>>;

// One scrape. Values given for the same family and labels are summed, which is how the workers'
// cells become one series. Family and label names must outlive it.
class Exposition {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  void AddCounter(const Family& family, const Labels& labels, uint64_t value);
  void AddGauge(const Family& family, const Labels& labels, int64_t value);

  template <typename Scale>
  void AddHistogram(const Family& family, const Labels& labels, const Histogram<Scale>& cells) {
    Table& table = Find(family, Type::kHistogram);
    table.bounds = Scale::kBounds;
    table.unit = Scale::kUnit;
    Series& series = table.series[labels];
    series.buckets.resize(cells.kBuckets);
    for (size_t i = 0; i < cells.kBuckets; ++i) series.buckets[i] += cells.count(i);
    series.value += static_cast<double>(cells.sum());
  }

  // In Prometheus' text format.
  std::string Serialize() const;

 private:
  enum class Type : uint8_t { kCounter, kGauge, kHistogram };

  struct Series {
    double value = 0;  // A histogram's sum.
    std::vector<uint64_t> buckets;
  };

  struct Table {
    std::string_view help;
    Type type = Type::kCounter;
    std::span<const uint64_t> bounds;
    double unit = 1;
    std::map<Labels, Series> series;
  };

  Table& Find(const Family& family, Type type);

  std::map<std::string_view, Table> tables_;
};

}  // namespace outrider::metrics
