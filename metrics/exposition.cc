#include "metrics/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace outrider::metrics {
namespace {

prometheus::ClientMetric::Histogram Cumulative(const Distribution& from,
                                               std::span<const uint64_t> wanted) {
  // Dividing by a whole number gives 0.00025 where multiplying by 1e-9 gives
  // 0.00025000000000000006.
  const double per_unit = std::round(1 / from.unit);
  prometheus::ClientMetric::Histogram histogram;
  histogram.sample_sum = static_cast<double>(from.sum) / per_unit;
  for (size_t i = 0; i < from.bounds.size(); ++i) {
    histogram.sample_count += from.counts[i];
    if (!wanted.empty() && !std::ranges::binary_search(wanted, from.bounds[i])) continue;
    histogram.bucket.push_back(
        {histogram.sample_count, static_cast<double>(from.bounds[i]) / per_unit});
  }
  histogram.sample_count += from.counts.back();
  histogram.bucket.push_back({histogram.sample_count, std::numeric_limits<double>::infinity()});
  return histogram;
}

}  // namespace

void Exposition::AddCounter(const Family& family, const Labels& labels, double value) {
  Find(family, Type::kCounter, labels).value += value;
}

void Exposition::AddCounters(const Family& family, const Labels& labels, std::string_view label,
                             std::span<const std::string_view> values,
                             std::span<const Counter> cells, Zeros zeros) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (zeros == Zeros::kOmit && cells[i].value() == 0) continue;
    Labels all = labels;
    all.emplace_back(label, values[i]);
    AddCounter(family, all, static_cast<double>(cells[i].value()));
  }
}

void Exposition::AddGauge(const Family& family, const Labels& labels, double value) {
  Find(family, Type::kGauge, labels).value += value;
}

Exposition::Series& Exposition::Find(const Family& family, Type type, const Labels& labels) {
  Table& table = tables_[family.name];
  table.family = family;
  table.type = type;
  return table.series[labels];
}

Exposition Exposition::Since(const Exposition& earlier) const {
  Exposition gained = *this;
  for (auto& [name, table] : gained.tables_) {
    if (table.type == Type::kGauge) continue;
    for (const auto& [labels, before] : earlier.Select(name)) {
      const auto now = table.series.find(labels);
      if (now == table.series.end()) continue;
      now->second.value = std::max(now->second.value - before.value, 0.0);
      now->second.distribution.Subtract(before.distribution);
    }
  }
  return gained;
}

const std::map<Labels, Exposition::Series>& Exposition::Select(std::string_view family) const {
  static const std::map<Labels, Series> kNone;
  const auto table = tables_.find(family);
  return table != tables_.end() ? table->second.series : kNone;
}

Exposition::Series Exposition::Sum(std::string_view family) const { return SumBy(family, "")[""]; }

std::map<std::string, Exposition::Series> Exposition::SumBy(std::string_view family,
                                                            std::string_view label) const {
  std::map<std::string, Series> sums;
  for (const auto& [labels, series] : Select(family)) {
    const auto found = std::ranges::find(labels, label, &Label::name);
    Series& sum = sums[found != labels.end() ? found->value : ""];
    sum.value += series.value;
    sum.distribution.Add(series.distribution);
  }
  return sums;
}

std::string Exposition::Serialize() const {
  std::vector<prometheus::MetricFamily> families;
  for (const auto& [name, table] : tables_) {
    prometheus::MetricFamily& family = families.emplace_back();
    family.name = name;
    family.help = table.family.help;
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
          metric.histogram = Cumulative(series.distribution, table.family.bounds);
          break;
      }
    }
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace outrider::metrics
