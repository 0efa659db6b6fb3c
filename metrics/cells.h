// Cells that one thread writes and any thread reads. A write is a plain load and store, with no
// lock and no atomic read-modify-write.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace outrider::metrics {

class Counter {
 public:
  void Add(uint64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

class Gauge {
 public:
  void Add(int64_t amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

// `Scale` gives the buckets' inclusive upper bounds as `kBounds`, and as `kUnit` the size of one
// observed unit in the exported one.
template <typename Scale>
class Histogram {
 public:
  static constexpr size_t kBuckets = Scale::kBounds.size() + 1;

  void Observe(uint64_t value) {
    size_t bucket = kFirstCandidate[std::bit_width(value)];
    while (bucket < kBuckets - 1 && value > Scale::kBounds[bucket]) ++bucket;
    counts_[bucket].Add();
    sum_.Add(value);
  }

  void Observe(std::chrono::nanoseconds time) {
    Observe(static_cast<uint64_t>(std::max<int64_t>(time.count(), 0)));
  }

  // Observations in that bucket alone; the last one has no upper bound.
  uint64_t count(size_t bucket) const { return counts_[bucket].value(); }
  uint64_t sum() const { return sum_.value(); }

  uint64_t total() const {
    uint64_t total = 0;
    for (const Counter& count : counts_) total += count.value();
    return total;
  }

 private:
  // By a value's bit width, the first bucket that such a value can be in.
  static constexpr std::array<uint8_t, 65> kFirstCandidate = [] {
    std::array<uint8_t, 65> table{};
    for (size_t width = 1; width < table.size(); ++width) {
      const uint64_t smallest = uint64_t{1} << (width - 1);
      table[width] = static_cast<uint8_t>(std::ranges::lower_bound(Scale::kBounds, smallest) -
                                          Scale::kBounds.begin());
    }
    return table;
  }();

  Counter sum_;
  std::array<Counter, kBuckets> counts_;
};

// 1 µs to 1 s, for time spent inside the proxy.
struct ShortTimeScale {
  static constexpr double kUnit = 1e-9;
  static constexpr auto kBounds =
      std::to_array<uint64_t>({1'000, 5'000, 25'000, 100'000, 250'000, 1'000'000, 2'500'000,
                               10'000'000, 25'000'000, 100'000'000, 1'000'000'000});
};

// 1 µs to 7 s in steps of about a half, for quantiles that people read. It has every bound of
// `ShortTimeScale`, onto which it is folded for Prometheus.
struct FineTimeScale {
  static constexpr double kUnit = 1e-9;
  static constexpr auto kBounds = [] {
    std::array<uint64_t, 42> bounds = {1'000, 1'500, 2'500, 3'500, 5'000, 7'000};
    for (size_t i = 6; i < bounds.size(); ++i) bounds[i] = 10 * bounds[i - 6];
    return bounds;
  }();
};

// 0.5 ms to 1 min, for time that includes the application's.
struct LongTimeScale {
  static constexpr double kUnit = 1e-9;
  static constexpr auto kBounds = std::to_array<uint64_t>(
      {500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 25'000'000, 50'000'000, 100'000'000,
       250'000'000, 500'000'000, 1'000'000'000, 2'500'000'000, 5'000'000'000, 10'000'000'000,
       30'000'000'000, 60'000'000'000});
};

// 1 KiB to 1 MiB.
struct SizeScale {
  static constexpr double kUnit = 1;
  static constexpr auto kBounds =
      std::to_array<uint64_t>({1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15, 1 << 16,
                               1 << 17, 1 << 18, 1 << 19, 1 << 20});
};

using ShortTimeHistogram = Histogram<ShortTimeScale>;
using FineTimeHistogram = Histogram<FineTimeScale>;
using LongTimeHistogram = Histogram<LongTimeScale>;
using SizeHistogram = Histogram<SizeScale>;

// Counters for a few keys out of many possible ones, each made at its first use.
class SparseCounters {
 public:
  SparseCounters() = default;
  SparseCounters(const SparseCounters&) = delete;
  SparseCounters& operator=(const SparseCounters&) = delete;

  ~SparseCounters() {
    for (Entry* entry = first_.load(); entry != nullptr;) {
      Entry* next = entry->next.load();
      delete entry;
      entry = next;
    }
  }

  void Add(uint32_t key) {
    std::atomic<Entry*>* link = &first_;
    while (Entry* entry = link->load(std::memory_order_relaxed)) {
      if (entry->key == key) return entry->counter.Add();
      link = &entry->next;
    }
    auto* entry = new Entry{.key = key};
    entry->counter.Add();
    link->store(entry, std::memory_order_release);
  }

  // Calls `visit(key, count)` for each key seen.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (const Entry* entry = first_.load(std::memory_order_acquire); entry != nullptr;
         entry = entry->next.load(std::memory_order_acquire)) {
      visit(entry->key, entry->counter.value());
    }
  }

 private:
  struct Entry {
    uint32_t key = 0;
    Counter counter;
    std::atomic<Entry*> next = nullptr;
  };

  std::atomic<Entry*> first_ = nullptr;
};

}  // namespace outrider::metrics
