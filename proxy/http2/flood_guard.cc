#include "proxy/http2/flood_guard.h"

#include <algorithm>
#include <chrono>

#include "proxy/http2/frame.h"

namespace outrider::http2 {
namespace {

constexpr Duration kHastyAge = std::chrono::milliseconds(100);
constexpr Duration kHastyAgeWithDeadline = std::chrono::milliseconds(10);

// What may cross our GOAWAY, however low the rates are set.
constexpr uint32_t kWasteInFlight = 1000;

// Its head may have been a whole frame of fields.
constexpr uint32_t kWorkOfReset = 32;

bool Spend(uint32_t& savings, size_t amount = 1) {
  if (savings < amount) return false;
  savings -= amount;
  return true;
}

}  // namespace

bool FloodGuard::IsHasty(Duration age, bool has_deadline) {
  return age < (has_deadline ? kHastyAgeWithDeadline : kHastyAge);
}

void FloodGuard::OnResetSent(int64_t window) {
  Earn(late_bytes_, std::max<int64_t>(window, 0), kMaxWindowSize);
}

bool FloodGuard::ExcuseLateData(size_t size) { return size > 0 && Spend(late_bytes_, size); }

bool FloodGuard::IsEarned(Waste waste) {
  switch (waste) {
    case Waste::kWindowUpdate:
      return Spend(updates_) || Spend(frames_);
    case Waste::kFrame:
      return Spend(frames_);
    case Waste::kCancel:
      return Spend(cancels_);
    case Waste::kReset:
    case Waste::kRefusal:
      return Spend(resets_);
  }
  return false;
}

void FloodGuard::Count(Waste waste, const Options::Http2& options, MonotonicTime now) {
  if (waste == Waste::kRefusal && !exceeded_ && Spend(refusals_)) {
    ++wasted_;
    return OnStreamOpened();
  }
  if (IsEarned(waste)) return;
  wasted_ += waste == Waste::kReset ? kWorkOfReset : 1;
  const Rate frames = options.max_received_frame_rate;
  if (exceeded_) {
    persists_ |= !frame_rate_.Admit({std::max(frames.count, kWasteInFlight), frames.period}, now);
    return;
  }
  if (waste == Waste::kFrame || waste == Waste::kWindowUpdate) {
    if (!frame_rate_.Admit(frames, now)) exceeded_ = Limit::kMaxReceivedFrameRate;
  } else if (waste == Waste::kCancel) {
    if (!cancel_rate_.Admit(options.max_cancel_stream_rate, now)) {
      exceeded_ = Limit::kMaxCancelStreamRate;
    }
  } else if (!reset_rate_.Admit(options.max_reset_stream_rate, now)) {
    exceeded_ = Limit::kMaxResetStreamRate;
  }
  if (exceeded_) frame_rate_ = {};
}

}  // namespace outrider::http2
