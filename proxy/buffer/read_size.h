#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace outrider {

// How much one socket asks for in a read. It follows a moving average of what reads have brought:
// above 90% of the size it doubles, and below 40% it halves.
class ReadSize {
 public:
  struct Bounds {
    size_t min;
    size_t max;
  };

  enum class Change : uint8_t { kNone, kGrew, kShrank };

  // The bounds are given each time, so that a change of options reaches open connections.
  size_t Get(Bounds bounds) const { return std::clamp<size_t>(size_, bounds.min, bounds.max); }

  Change Record(size_t received, Bounds bounds) {
    const size_t before = Get(bounds);
    const size_t average = (average_ * (kWeight - 1) + received) / kWeight;
    size_t after = before;
    if (average * 10 > before * 9) {
      after = std::min(before * 2, bounds.max);
    } else if (average * 10 < before * 4) {
      after = std::max(before / 2, bounds.min);
    }
    average_ = static_cast<uint32_t>(average);
    size_ = static_cast<uint32_t>(after);
    if (after == before) return Change::kNone;
    return after > before ? Change::kGrew : Change::kShrank;
  }

 private:
  // The latest read counts for one part in this many.
  static constexpr size_t kWeight = 2;

  uint32_t size_ = 0;
  uint32_t average_ = 0;
};

}  // namespace outrider
