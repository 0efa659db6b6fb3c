// The frames that a session sends of its own accord, and how it ends.

#include <algorithm>
#include <bit>
#include <chrono>
#include <string>

#include "proxy/log/log.h"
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

size_t CloseCodeIndex(CloseCode code) {
  const auto number = static_cast<size_t>(code);
  return number < 3000 ? number - 1000 : kCloseCodeNames.size() - (number < 4000 ? 2 : 1);
}

}  // namespace

bool Session::Owes(Side side) {
  return !peer(side).close_sent && (peer(side).ping == Ping::kDue || OwesClose(side));
}

// In a drain the client hears first, so that the messages it has under way reach the application.
bool Session::OwesClose(Side side) {
  if (!leaving_) return false;
  const Peer& client = peer(Side::kDownstream);
  return side == Side::kDownstream || !closing_->drain_timer.armed() || client.said_all ||
         client.ended || peer(side).said_all;
}

// Does nothing in the middle of a frame.
void Session::SendOwed(Side side) {
  if (const Flow* source = flow(Opposite(side)); source != nullptr && source->in_frame()) return;
  if (OwesClose(side)) {
    SendControl(side, Opcode::kClose, ClosePayload(closing_->farewell));
    peer(side).close_sent = true;
    stream(Opposite(side)).Resume();
  } else {
    SendControl(side, Opcode::kPing, Chain({keep_alive_->payload.data(), sizeof(MaskingKey)}));
    peer(side).ping = Ping::kSent;
    keep_alive_->quiet_since[Index(side)] = io().loop.now();
    allowance_.ExpectPong(side);
  }
}

void Session::SendControl(Side side, Opcode opcode, Chain payload) {
  FrameHeader header = {.opcode = opcode, .payload_size = payload.size()};
  if (side == Side::kUpstream) header.key = NewMaskingKey();
  Chain frame;
  WriteFrame(header, payload, frame);
  Send(side, frame, frame.size());
}

// Keep-alive.

Session::KeepAlive::KeepAlive(Session& session)
    : timer(session.io().loop.timers(), Callback::To<&Session::CheckSilence>(&session)) {
  quiet_since.fill(session.io().loop.now());
}

void Session::OnOptionsChanged() {
  if (const std::optional<Duration> interval = options().ping_interval) {
    if (!keep_alive_) keep_alive_ = std::make_unique<KeepAlive>(*this);
    return keep_alive_->timer.Set(std::ranges::min(keep_alive_->quiet_since) + *interval);
  }
  keep_alive_.reset();
  for (Peer& each : peers_) each.ping = Ping::kNone;
}

void Session::NoteAlive(Side side) {
  if (!keep_alive_) return;
  keep_alive_->quiet_since[Index(side)] = io().loop.now();
  peer(side).ping = Ping::kNone;
}

void Session::CheckSilence() {
  const MonotonicTime now = io().loop.now();
  for (const Side side : kSides) {
    MonotonicTime& since = keep_alive_->quiet_since[Index(side)];
    if (now - since < options().ping_interval.value_or(Duration::max())) continue;
    since = now;
    // A ping that waits behind a frame is the peer's fault only if it is not taking that frame.
    const Ping ping = peer(side).ping;
    const bool unanswered =
        ping == Ping::kSent ||
        (ping == Ping::kDue && (peer(side).close_sent || stream(side).Credit() == 0));
    if (WantedFrom(side) == 0) {
      peer(side).ping = Ping::kNone;  // Its answer would not be read.
    } else if (unanswered) {
      // No Close can follow a frame that will never be whole.
      if (flow(side) != nullptr && flow(side)->in_frame()) SendEnd(Opposite(side));
      Expel(side,
            {CloseCode::kInternalError, "a ping was not answered in websocket.ping_interval"});
    } else {
      peer(side).ping = Ping::kDue;
    }
  }
  OnOptionsChanged();
  Settle();
}

// Closing.

Session::Closing::Closing(Session& session)
    : drain_timer(session.io().loop.timers(), Callback::To<&Session::SayGoodbye>(&session)),
      patience_timer(session.io().loop.timers(), Callback::To<&Session::Finish>(&session)) {}

Session::Closing& Session::closing() {
  if (!closing_) closing_ = std::make_unique<Closing>(*this);
  return *closing_;
}

void Session::Drain(MonotonicTime deadline) {
  if (deadline == (closing_ ? closing_->drain_deadline : kNever)) return;
  closing().drain_deadline = deadline;
  if (deadline == kNever) {
    if (leaving_) return FinishWithin(kCloseTimeout);
    if (!closing_->patience_timer.armed()) closing_.reset();
    return;
  }
  if (leaving_) return;
  const MonotonicTime now = io().loop.now();
  const Duration allowed = std::max(deadline - now, Duration{});
  const Duration spread = std::min(options().drain_spread.value_or(allowed / 2),
                                   allowed - std::min(kReplyTime, allowed / 2));
  const uint32_t share = std::bit_cast<uint32_t>(NewMaskingKey()) >> 16;
  closing_->drain_timer.Set(now + spread / 0x10000 * share);
}

void Session::SayGoodbye() {
  // A close that the ends have begun is theirs to finish.
  if (!close_counted_) {
    Leave({CloseCode::kGoingAway, "the proxy is draining"});
    const MonotonicTime now = io().loop.now();
    closing_->drain_timer.Set(now +
                              std::min(kClientHeadStart, (closing_->drain_deadline - now) / 2));
  }
  Settle();
}

// RFC 6455 §7.1.7.
void Session::Expel(Side side, const Farewell& farewell) {
  if (peer(side).said_all) return;
  LogThrottled(Severity::kInfo, "closing a WebSocket",
               {{"side", kSideNames[Index(side)]},
                {"code", std::to_string(static_cast<int>(farewell.code))},
                {"error", farewell.reason}});
  peer(side).said_all = true;
  if (flow(side) != nullptr) flow(side)->mode = Flow::Mode::kDrop;
  Leave(farewell);
  FinishWithin(kCloseTimeout);
}

void Session::ExpelAt(Limit limit, Side side) {
  owner().transport().CountHit(limit);
  Expel(side,
        limit == Limit::kWebSocketMessageSize
            ? Farewell{CloseCode::kMessageTooBig, "a message is over websocket.max_message_size"}
            : Farewell{CloseCode::kPolicyViolation,
                       "pings or empty frames are over websocket.max_received_frame_rate"});
}

// Each end is sent `farewell` as soon as it is between frames.
void Session::Leave(const Farewell& farewell) {
  if (leaving_) return;
  closing().farewell = farewell;
  leaving_ = true;
  CountClose(std::nullopt, farewell.code);
}

// For once an end has gone.
void Session::SettleClose() {
  const auto awaited = [this](Side side) {
    return leaving_ && peer(side).close_sent && !peer(side).gone();
  };
  const Peer& client = peer(Side::kDownstream);
  const Peer& application = peer(Side::kUpstream);
  if (client.gone() && application.ended) return Finish();
  if (client.handshake_done()) SendEnd(Side::kDownstream);
  if (client.ended && !awaited(Side::kUpstream)) SendEnd(Side::kUpstream);
  if (application.ended && !awaited(Side::kDownstream)) {
    SendEnd(Side::kDownstream);
    FinishWithin(kCloseTimeout);
  }
  if (client.gone() && application.gone()) FinishWithin(kEndTimeout);
}

void Session::FinishWithin(Duration time) {
  Timer& timer = closing().patience_timer;
  timer.Set(std::min(timer.deadline(), io().loop.now() + time));
}

void Session::CountClose(std::optional<Side> by, CloseCode code) {
  if (close_counted_) return;
  close_counted_ = true;
  stats_.closes[by ? Index(*by) : kCloserNames.size() - 1][CloseCodeIndex(code)].Add();
}

void Session::Finish() {
  stats_.open.Add(-1);
  flows_ = {};
  compression_.reset();
  keep_alive_.reset();
  closing_.reset();
  Close();
}

}  // namespace outrider::websocket
