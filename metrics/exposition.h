#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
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

struct Label {
  Label(std::string_view name, std::string_view value) : name(name), value(value) {}

  auto operator<=>(const Label&) const = default;

  std::string_view name;
  std::string value;
};
using Labels = std::vector<Label>;

// One scrape. Values given for the same family and labels are summed, which is how the workers'
// cells become one series. Family and label names must outlive it.
class Exposition {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  struct Series {
    double value = 0;           // Of a counter or a gauge.
    Distribution distribution;  // Of a histogram.
  };

  enum class Zeros : bool { kShow, kOmit };

  void AddCounter(const Family& family, const Labels& labels, double value);
  // A series for each of `cells`, with `label` set to the value at the same index.
  void AddCounters(const Family& family, const Labels& labels, std::string_view label,
                   std::span<const std::string_view> values, std::span<const Counter> cells,
                   Zeros zeros = Zeros::kShow);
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
