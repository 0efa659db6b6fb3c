#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace outrider {

// Decides how many bytes each of one worker's transfers may have waiting, in our buffers and in the
// kernel's. Bytes that have been accepted cannot be given back, and a slow peer keeps them for a
// long time. So every transfer may have a few KiB, and borrows any more from a fixed sum: the more
// that is lent, the less the next transfer gets. It does no I/O and reads no clock.
class BufferLender {
 public:
  // What a transfer may have when nothing is left to lend.
  static constexpr size_t kLeast = size_t{8} << 10;

  BufferLender() { SetCapacity(int64_t{512} << 20); }

  void SetCapacity(int64_t bytes) {
    capacity_ = bytes;
    opening_ = Affordable(/*loan=*/0, /*moved=*/0);
    SizeFirstWindow();
  }
  int64_t capacity() const { return capacity_; }

  // The allowance of a transfer that already has `loan`, and has moved that many bytes in the last
  // quarter of a second. The first third of the sum is lent to anyone. The rest is for transfers
  // that move fast, so that stalled ones cannot slow them down.
  size_t Affordable(int64_t loan, uint64_t moved) const {
    const int64_t others = lent_ + overhead_ - loan;
    const int64_t unearned = (capacity_ / 3 - others) / 16;
    const int64_t earned = std::min(static_cast<int64_t>(moved / 4), (capacity_ - others) / 8);
    return kLeast + std::max<int64_t>({unearned, earned, 0});
  }
  // The allowance of a transfer that is about to begin.
  size_t opening() const { return opening_; }

  // Sets `loan` to the bytes that its transfer now holds or has invited. Zero gives it back.
  void Update(int64_t& loan, size_t bytes) {
    if (static_cast<int64_t>(bytes) == loan) return;
    lent_ += static_cast<int64_t>(bytes) - loan;
    loan = static_cast<int64_t>(bytes);
    opening_ = Affordable(/*loan=*/0, /*moved=*/0);
  }
  // Takes note of what the worker really holds. Blocks that are partly empty, the kernel's own
  // records and first windows are in no loan, and leave that much less to lend.
  void NoteHeld(int64_t bytes) {
    overhead_ = std::max<int64_t>(bytes - lent_, 0);
    opening_ = Affordable(/*loan=*/0, /*moved=*/0);
  }
  // Whether transfers hold more than there was to lend.
  bool overdrawn() const { return lent_ + overhead_ > capacity_; }

  // An HTTP/2 stream is given its first window before anything is known about it, so that window
  // shrinks with the number of streams that may still receive data.
  void CountStreams(int change) {
    streams_ += change;
    if (streams_ <= peak_streams_) return;
    peak_streams_ = streams_;
    SizeFirstWindow();
  }
  size_t first_window() const { return first_window_; }

  // Lets the first window grow back, slowly so that peers are not sent SETTINGS at every turn. To
  // be called a few times a second.
  void Tick() {
    peak_streams_ = std::max(streams_, peak_streams_ * 15 / 16);
    SizeFirstWindow();
  }

 private:
  void SizeFirstWindow() {
    const auto share = static_cast<size_t>(capacity_ / 8 / std::max<int64_t>(peak_streams_, 1));
    first_window_ = std::max(std::bit_floor(share), kLeast);
  }

  int64_t capacity_ = 0;
  int64_t lent_ = 0;
  int64_t overhead_ = 0;
  int64_t streams_ = 0;
  int64_t peak_streams_ = 0;
  size_t opening_ = 0;
  size_t first_window_ = 0;
};

}  // namespace outrider
