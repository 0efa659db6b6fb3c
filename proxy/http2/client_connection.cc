#include "proxy/http2/client_connection.h"

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "proxy/http/upgrade.h"

namespace outrider::http2 {
namespace {

// A connection retires once it has sent half of kMaxUpstreamResets in this time.
constexpr Duration kResetPeriod = std::chrono::seconds(30);

}  // namespace

ClientConnection::ClientConnection(Transport& transport, Owner& owner)
    : Connection(transport, Role::kClient),
      owner_(owner),
      idle_timer_(transport.io().loop.timers(), Callback::To<&ClientConnection::CloseIfIdle>(this)),
      idle_since_(now()) {}

bool ClientConnection::CanOpenStream() const {
  return peer_spoke_ && !retiring_ && transport_.open() && streams_.size() < capacity() &&
         counted_streams_ + recent_resets() < kMaxUpstreamResets && !budget_.nearly_spent() &&
         !output_congested();
}

size_t ClientConnection::capacity() const {
  return std::min(peer_.max_concurrent_streams, own_stream_limit());
}

bool ClientConnection::sending() const {
  return HasUnsentData() || transport_.backlog() > 0 ||
         (transport_.is_busy() && !transport_.IsDelivered() && !transport_.IsUnreachable());
}

void ClientConnection::Retire() {
  retiring_ = true;
  Review();
}

// RFC 8441 §3.
bool ClientConnection::CanUpgrade(const Head& request) const {
  return peer_.enable_connect_protocol && IsWebSocket(request) && request.method() == "GET";
}

outrider::Stream& ClientConnection::OpenStream(outrider::Stream::Handler& handler) {
  Stream& stream = AddStream(highest_stream_ == 0 ? 1 : highest_stream_ + 2);
  stream.SetHandler(handler);
  retiring_ = highest_stream_ == kMaxStreamId;
  return stream;
}

void ClientConnection::OnOptionsChanged() {
  Reconfigure();
  Review();
}

// RFC 9113 §6.8.
void ClientConnection::OnGoaway(uint32_t last_stream, ErrorCode code) {
  retiring_ = true;
  owner_.OnGoingAway();
  for (Stream* stream : AllStreams()) {
    if (stream->id() <= last_stream) continue;
    if (code == ErrorCode::kHttp11Required) {
      stream->Abandon(Failure::NeedsHttp1());
      continue;
    }
    stream->Abandon({ErrorType::kDestinationUnavailable, 503,
                     "the application is closing the connection and did not take the request",
                     Failure::Reach::kNotProcessed});
  }
}

void ClientConnection::OnFlood(const Error& reason) {
  retiring_ = true;
  SendGoaway(0, reason);
  if (streams_.empty()) transport_.Shutdown();
}

void ClientConnection::OnInputRead() {
  if (transport_.input_ended()) return transport_.Close();
  Review();
}

void ClientConnection::OnStreamRemoved() {
  has_served_ = has_served_ || transport_.open();
  idle_since_ = now();
  Review();
}

void ClientConnection::OnReset(bool sent, ErrorCode code) {
  if (!sent) {
    // So that the request is repeated elsewhere.
    retiring_ = retiring_ || code == ErrorCode::kRefusedStream;
    return;
  }
  resets_ = recent_resets() + 1;
  if (resets_ == 1) reset_period_end_ = now() + kResetPeriod;
  retiring_ = retiring_ || resets_ >= kMaxUpstreamResets / 2;
}

Failure ClientConnection::LossOf(const Stream& stream) const {
  if (transport_.error() == EPROTO) {
    return {ErrorType::kTlsProtocolError, 502, transport_.tls()->fault().text};
  }
  return Failure::ApplicationLost(stream.head_received(), /*reused=*/has_served_);
}

void ClientConnection::OnEnded() {
  idle_timer_.Cancel();
  owner_.OnConnectionClosed();
}

void ClientConnection::Review() {
  if (!transport_.open()) return;
  if (streams_.empty()) {
    idle_timer_.Set(retiring_ ? now() : idle_since_ + transport_.io().options.http.idle_timeout);
  }
  if (CanOpenStream()) owner_.OnAvailable();
}

void ClientConnection::CloseIfIdle() {
  if (!streams_.empty()) return;
  SendGoaway(0, {ErrorCode::kNoError, ""});
  transport_.Shutdown();
}

}  // namespace outrider::http2
