#include "metrics/distribution.h"

#include <algorithm>
#include <numeric>

namespace outrider::metrics {

void Distribution::Add(const Distribution& other) {
  if (counts.empty()) {
    *this = other;
    return;
  }
  for (size_t i = 0; i < other.counts.size(); ++i) counts[i] += other.counts[i];
  sum += other.sum;
}

// Cells start again from zero when their route leaves the config and comes back.
void Distribution::Subtract(const Distribution& earlier) {
  for (size_t i = 0; i < earlier.counts.size(); ++i) {
    counts[i] -= std::min(counts[i], earlier.counts[i]);
  }
  sum -= std::min(sum, earlier.sum);
}

uint64_t Distribution::total() const { return std::reduce(counts.begin(), counts.end()); }

double Distribution::Quantile(double fraction) const {
  if (total() == 0) return 0;
  double rank = fraction * static_cast<double>(total());
  double lower = 0;
  for (size_t i = 0; i < bounds.size(); ++i) {
    const auto count = static_cast<double>(counts[i]);
    const auto upper = static_cast<double>(bounds[i]);
    if (count > 0 && rank <= count) return lower + (upper - lower) * rank / count;
    rank -= count;
    lower = upper;
  }
  return lower;
}

}  // namespace outrider::metrics
