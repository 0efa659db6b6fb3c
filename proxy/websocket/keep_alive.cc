#include "proxy/websocket/keep_alive.h"

#include "proxy/websocket/session.h"

namespace outrider::websocket {

KeepAlive::KeepAlive(Session& session)
    : session_(session),
      timer_(session.io().loop.timers(), Callback::To<&KeepAlive::CheckSilence>(this)) {
  ends_.fill({session.io().loop.now()});
}

void KeepAlive::SetTimer() {
  timer_.Set(std::min(ends_[0].quiet_since, ends_[1].quiet_since) +
             *session_.options().ping_interval);
}

void KeepAlive::NoteAlive(Side side) {
  ends_[static_cast<size_t>(side)] = {session_.io().loop.now(), Ping::kNone};
}

Chain KeepAlive::TakePing(Side side) {
  ends_[static_cast<size_t>(side)] = {session_.io().loop.now(), Ping::kSent};
  return Chain({payload_.data(), payload_.size()});
}

void KeepAlive::CheckSilence() {
  const MonotonicTime now = session_.io().loop.now();
  for (const Side side : Session::kSides) {
    auto& [quiet_since, ping] = ends_[static_cast<size_t>(side)];
    if (now - quiet_since < *session_.options().ping_interval) continue;
    quiet_since = now;
    // A ping that waits behind a frame is the peer's fault only if it is not taking that frame.
    const bool unanswered =
        ping == Ping::kSent || (ping == Ping::kDue && (session_.peer(side).close_sent ||
                                                       session_.stream(side).Credit() == 0));
    if (session_.WantedFrom(side) == 0) {
      ping = Ping::kNone;  // Its answer would not be read.
    } else if (unanswered) {
      // No Close can follow a frame that will never be whole.
      if (session_.IsInFrame(side)) session_.SendEnd(Opposite(side));
      session_.Expel(
          side, {CloseCode::kInternalError, "a ping was not answered in websocket.ping_interval"});
    } else {
      ping = Ping::kDue;
    }
  }
  SetTimer();
  session_.Settle();  // This may destroy us.
}

}  // namespace outrider::websocket
