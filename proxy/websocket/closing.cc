#include "proxy/websocket/closing.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <optional>
#include <utility>

#include "proxy/websocket/session.h"

namespace outrider::websocket {
namespace {

// For the rest of a frame and the replies, after a close of our own that no drain's deadline ends.
constexpr Duration kCloseTimeout = std::chrono::seconds(5);

// The server is the one to end the connection, and so to keep its TIME_WAIT (RFC 6455 §7.1.1).
constexpr Duration kEndTimeout = std::chrono::seconds(1);

// The last of a drain's Close frames leaves this long for its reply, or half the time allowed.
constexpr Duration kReplyTime = std::chrono::seconds(1);

// How long the application's Close waits for the client's reply, within half the time left.
constexpr Duration kClientHeadStart = std::chrono::milliseconds(500);

}  // namespace

Closing::Closing(Session& session)
    : session_(session),
      drain_timer_(session.io().loop.timers(), Callback::To<&Closing::SayGoodbye>(this)),
      patience_timer_(session.io().loop.timers(), Callback::To<&Session::Finish>(&session)) {}

void Closing::Drain(MonotonicTime deadline) {
  if (std::exchange(drain_deadline_, deadline) == deadline) return;
  if (leaving_) {
    if (deadline == kNever) FinishWithin(kCloseTimeout);
    return;
  }
  if (deadline == kNever) return drain_timer_.Cancel();
  const MonotonicTime now = session_.io().loop.now();
  const Duration allowed = std::max(deadline - now, Duration{});
  const Duration spread = std::min(session_.options().drain_spread.value_or(allowed / 2),
                                   allowed - std::min(kReplyTime, allowed / 2));
  const uint32_t share = std::bit_cast<uint32_t>(NewMaskingKey()) >> 16;
  drain_timer_.Set(now + spread / 0x10000 * share);
}

void Closing::SayGoodbye() {
  // A close that the ends have begun is theirs to finish.
  if (!session_.close_counted_) {
    Leave({CloseCode::kGoingAway, "the proxy is draining"});
    const MonotonicTime now = session_.io().loop.now();
    drain_timer_.Set(now + std::min(kClientHeadStart, (drain_deadline_ - now) / 2));
  }
  session_.Settle();
}

void Closing::Expel(const Farewell& farewell) {
  Leave(farewell);
  FinishWithin(kCloseTimeout);
}

void Closing::Leave(const Farewell& farewell) {
  if (std::exchange(leaving_, true)) return;
  farewell_ = farewell;
  session_.CountClose(std::nullopt, farewell.code);
}

// In a drain the client hears first, so that the messages it has under way reach the application.
bool Closing::Owes(Side side) const {
  const Session::Peer& client = session_.peer(Side::kDownstream);
  return leaving_ && (side == Side::kDownstream || !drain_timer_.armed() || client.said_all ||
                      client.ended || session_.peer(side).said_all);
}

void Closing::Settle() {
  const Session::Peer& client = session_.peer(Side::kDownstream);
  const Session::Peer& application = session_.peer(Side::kUpstream);
  const auto awaited = [this](const Session::Peer& peer) {
    return leaving_ && peer.close_sent && !peer.gone();
  };
  if (client.gone() && application.ended) return session_.Finish();
  if (client.handshake_done()) session_.SendEnd(Side::kDownstream);
  if (client.ended && !awaited(application)) session_.SendEnd(Side::kUpstream);
  if (application.ended && !awaited(client)) {
    session_.SendEnd(Side::kDownstream);
    FinishWithin(kCloseTimeout);
  }
  if (client.gone() && application.gone()) FinishWithin(kEndTimeout);
}

void Closing::FinishWithin(Duration time) {
  patience_timer_.Set(std::min(patience_timer_.deadline(), session_.io().loop.now() + time));
}

}  // namespace outrider::websocket
