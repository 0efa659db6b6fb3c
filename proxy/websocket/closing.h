#pragma once

#include "metrics/protocol.h"
#include "proxy/event/timer.h"
#include "proxy/websocket/frame.h"

namespace outrider::websocket {

class Session;

// The end of a WebSocket: when a drain says goodbye, which end is owed a Close frame of ours, and
// how long replies are waited for. A session has one only once its end is in sight.
class Closing {
 public:
  explicit Closing(Session& session);

  // Whether the close is ours, and what our Close frames say.
  bool leaving() const { return leaving_; }
  const Farewell& farewell() const { return farewell_; }
  // Whether it has nothing in hand, as after a drain that was taken back.
  bool idle() const { return drain_deadline_ == kNever && !patience_timer_.armed(); }

  // See Tunnel::Drain.
  void Drain(MonotonicTime deadline);
  // Closes because an end has broken a rule.
  void Expel(const Farewell& farewell);

  // Whether that side is to be sent our Close as soon as it is between frames.
  bool Owes(Side side) const;

  // An end has gone: ends whatever no longer waits for anything. This may destroy it.
  void Settle();

 private:
  void SayGoodbye();
  void Leave(const Farewell& farewell);
  void FinishWithin(Duration time);

  Session& session_;
  Timer drain_timer_;
  Timer patience_timer_;
  MonotonicTime drain_deadline_ = kNever;
  Farewell farewell_ = {};
  bool leaving_ = false;
};

}  // namespace outrider::websocket
