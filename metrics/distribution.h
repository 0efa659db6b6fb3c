#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "metrics/cells.h"

namespace outrider::metrics {

// A copy of what a histogram held, to compute with. Those that are combined must share a scale, or
// be default-constructed. All values are in the unit that was observed.
struct Distribution {
  template <typename Scale>
  static Distribution Of(const Histogram<Scale>& cells) {
    Distribution copy = {.bounds = Scale::kBounds, .unit = Scale::kUnit, .sum = cells.sum()};
    for (size_t i = 0; i < cells.kBuckets; ++i) copy.counts.push_back(cells.count(i));
    return copy;
  }

  void Add(const Distribution& other);
  // Leaves what has been observed since `earlier`.
  void Subtract(const Distribution& earlier);

  uint64_t total() const;

  // Interpolates within a bucket, as Prometheus does. Zero if nothing was observed.
  double Quantile(double fraction) const;

  std::span<const uint64_t> bounds;
  double unit = 1;
  uint64_t sum = 0;
  std::vector<uint64_t> counts;  // One for each bound, and one for what is above them all.
};

}  // namespace outrider::metrics
