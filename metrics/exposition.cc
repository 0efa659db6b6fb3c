#include "metrics/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>
#include <limits>

namespace outrider::metrics {
namespace {

prometheus::ClientMetric::Histogram Cumulative(std::span<const uint64_t> counts,
                                               std::span<const uint64_t> bounds, double unit) {
  // Dividing by a whole number gives 0.00025 where multiplying by 1e-9 gives
  // 0.00025000000000000006.
  const double per_unit = std::round(1 / unit);
  prometheus::ClientMetric::Histogram histogram;
  for (size_t i = 0; i < counts.size(); ++i) {
    histogram.sample_count += counts[i];
    histogram.bucket.push_back(
        {histogram.sample_count, i < bounds.size() ? static_cast<double>(bounds[i]) / per_unit
                                                   : std::numeric_limits<double>::infinity()});
  }
  return histogram;
}

}  // namespace

void Exposition::AddCounter(const Family& family, const Labels& labels, uint64_t value) {
  Find(family, Type::kCounter).series[labels].value += static_cast<double>(value);
}

void Exposition::AddGauge(const Family& family, const Labels& labels, int64_t value) {
  Find(family, Type::kGauge).series[labels].value += static_cast<double>(value);
}

Exposition::Table& Exposition::Find(const Family& family, Type type) {
  Table& table = tables_[family.name];
  table.help = family.help;
  table.type = type;
  return table;
}

std::string Exposition::Serialize() const {
  std::vector<prometheus::MetricFamily> families;
  for (const auto& [name, table] : tables_) {
    prometheus::MetricFamily& family = families.emplace_back();
    family.name = name;
    family.help = table.help;
    for (const auto& [labels, series] : table.series) {
      prometheus::ClientMetric& metric = family.metric.emplace_back();
      for (const auto& [label, value] : labels) metric.label.push_back({std::string(label), value});
      switch (table.type) {
        case Type::kCounter:
          family.type = prometheus::MetricType::Counter;
          metric.counter.value = series.value;
          break;
        case Type::kGauge:
          family.type = prometheus::MetricType::Gauge;
          metric.gauge.value = series.value;
          break;
        case Type::kHistogram:
          family.type = prometheus::MetricType::Histogram;
          metric.histogram = Cumulative(series.buckets, table.bounds, table.unit);
          metric.histogram.sample_sum = series.value * table.unit;
          break;
      }
    }
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace outrider::metrics
