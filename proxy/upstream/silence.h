#pragma once

#include <chrono>
#include <cstdint>

#include "proxy/event/time.h"

namespace outrider::upstream {

// Tells a connection whose peer has vanished from one whose application is only slow. It does no
// I/O, and the caller supplies the time.
//
// A peer that sends nothing for a while after a request is probed. It is silent if it ignores the
// probe, or if TCP cannot reach it. Other endpoints are then preferred, but its requests wait,
// since the application may only be paused. The connection is given up only if TCP still cannot
// reach it much later.
//
// Only a request leads to a probe, because servers close a connection that carries many control
// frames and nothing else.
class Silence {
 public:
  enum class Step : uint8_t { kNothing, kProbe, kFallSilent, kRecover, kGiveUp };

  // What the connection shows at a check.
  struct Signs {
    bool answers_probes = false;  // Its protocol has a probe that a live peer must answer.
    bool unreachable = false;     // TCP's retransmissions or keep-alives go unanswered.
  };

  static constexpr Duration kProbeAfter = std::chrono::seconds(2);
  static constexpr Duration kProbePatience = std::chrono::seconds(3);
  static constexpr Duration kGiveUpAfter = std::chrono::seconds(15);
  static constexpr Duration kRoutineInterval = std::chrono::seconds(5);
  static constexpr Duration kSilentInterval = std::chrono::milliseconds(500);

  void OnHeard() { state_ = State::kTrusted; }

  void OnRequest(MonotonicTime now) {
    if (state_ == State::kTrusted) Enter(State::kAwaited, now + kProbeAfter);
  }

  // May be called before `next_check` too.
  Step Check(Signs signs, MonotonicTime now) {
    if (state_ == State::kSilent) {
      if (signs.unreachable) return now >= due_ ? Step::kGiveUp : Step::kNothing;
      due_ = now + kGiveUpAfter;
      if (signs.answers_probes) return Step::kNothing;
      state_ = State::kTrusted;
      return Step::kRecover;
    }
    if (state_ != State::kTrusted && now < due_) return Step::kNothing;
    if (state_ == State::kAwaited) {
      Enter(State::kProbed, now + kProbePatience);
      return Step::kProbe;
    }
    if (signs.unreachable || (state_ == State::kProbed && signs.answers_probes)) {
      Enter(State::kSilent, now + kGiveUpAfter);
      return Step::kFallSilent;
    }
    state_ = State::kTrusted;
    return Step::kNothing;
  }

  bool silent() const { return state_ == State::kSilent; }
  // Whether nothing is expected of the peer.
  bool trusted() const { return state_ == State::kTrusted; }

  MonotonicTime next_check(MonotonicTime now) const {
    if (trusted()) return now + kRoutineInterval;
    return silent() ? now + kSilentInterval : due_;
  }

 private:
  enum class State : uint8_t { kTrusted, kAwaited, kProbed, kSilent };

  void Enter(State state, MonotonicTime due) {
    state_ = state;
    due_ = due;
  }

  MonotonicTime due_;
  State state_ = State::kTrusted;
};

}  // namespace outrider::upstream
