#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "proxy/event/time.h"

namespace outrider::upstream {

// Tells a connection whose peer has vanished from one whose application is only slow. It does no
// I/O, and the caller supplies the time.
//
// A peer that has sent nothing for a while after a request is probed. If that goes unanswered, it
// is silent: other endpoints are preferred, but its requests wait, since the application may only
// be frozen. The connection is given up once TCP has gone unanswered for long too.
class Silence {
 public:
  enum class Step : uint8_t { kWait, kProbe, kJudge, kStillSilent };

  static constexpr Duration kProbeAfter = std::chrono::seconds(2);
  // For streams that are open, but of which no answer is expected.
  static constexpr Duration kRoutineProbeAfter = std::chrono::seconds(10);
  static constexpr Duration kProbePatience = std::chrono::seconds(3);
  static constexpr Duration kRecheckInterval = std::chrono::milliseconds(500);
  static constexpr Duration kGiveUpAfter = std::chrono::seconds(15);

  // The peer has been heard from, or is no longer in doubt.
  void Clear() {
    state_ = State::kTrusted;
    due_ = kNever;
  }

  // It is to be probed at that time, unless it is heard from first.
  void ProbeBy(MonotonicTime time) {
    if (state_ == State::kTrusted) due_ = std::min(due_, time);
  }

  // What to do now about a peer that has not been heard from.
  Step Advance(MonotonicTime now) {
    if (state_ == State::kSilent) return Step::kStillSilent;
    if (now < due_) return Step::kWait;
    if (state_ == State::kProbed) return Step::kJudge;
    state_ = State::kProbed;
    due_ = now + kProbePatience;
    return Step::kProbe;
  }

  // After kJudge.
  void Confirm(MonotonicTime now) {
    state_ = State::kSilent;
    due_ = now + kGiveUpAfter;
  }

  bool silent() const { return state_ == State::kSilent; }
  bool HasLasted(MonotonicTime now) const { return silent() && now >= due_; }
  MonotonicTime next_check(MonotonicTime now) const {
    return silent() ? now + kRecheckInterval : due_;
  }

 private:
  enum class State : uint8_t { kTrusted, kProbed, kSilent };

  MonotonicTime due_ = kNever;
  State state_ = State::kTrusted;
};

}  // namespace outrider::upstream
