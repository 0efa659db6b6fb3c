#include "proxy/http2/server_connection.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "proxy/http2/frame_writer.h"

namespace outrider::http2 {
namespace {

constexpr std::string_view kSwitchingProtocols =
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n";

// No debug data: gRPC's clients log any that they are given.
constexpr Error kOrderlyClose = {ErrorCode::kNoError, ""};

}  // namespace

ServerConnection::ServerConnection(Transport& transport, Host& host)
    : Connection(transport, Role::kServer),
      host_(host),
      timer_(transport.io().loop.timers(), Callback::To<&ServerConnection::OnTimeout>(this)),
      idle_since_(now()),
      head_since_(now()) {
  SetTimer();
}

std::unique_ptr<ServerConnection> ServerConnection::Upgrade(Transport& transport, Host& host,
                                                            HeadPtr& request,
                                                            std::string_view settings) {
  std::string payload;
  PeerSettings peer;
  if (!absl::WebSafeBase64Unescape({settings.data(), settings.size()}, &payload) ||
      peer.Apply(payload, Role::kServer)) {
    return nullptr;
  }
  transport.output().Append(kSwitchingProtocols);
  auto connection = std::make_unique<ServerConnection>(transport, host);
  connection->AdoptPeerSettings(peer);
  connection->OnStreamBegun(1)->ReceiveHead(std::move(request), /*end=*/true);
  return connection;
}

Stream* ServerConnection::OnStreamBegun(uint32_t id) {
  if (state_ == State::kClosing || counted_streams_ >= settings_.stream_limit()) {
    if (state_ != State::kClosing) transport_.CountHit(Limit::kMaxConcurrentStreams);
    const bool knew = state_ != State::kClosing && settings_.acknowledged() &&
                      open_streams_ >= settings_.stream_limit();
    Count(knew ? FloodGuard::Waste::kReset : FloodGuard::Waste::kRefusal);
    WriteReset(id, ErrorCode::kRefusedStream);
    return nullptr;
  }
  Stream& stream = AddStream(id);
  stream.SetHandler(host_.Accept(stream));
  return &stream;
}

void ServerConnection::OnInputRead() {
  if (!reader_.in_head()) {
    head_since_ = kNever;
  } else if (head_since_ == kNever || timed_block_ != blocks_read_) {
    head_since_ = now();
  }
  timed_block_ = blocks_read_;
  SetTimer();
  if (transport_.input_ended() && !std::exchange(client_finished_, true)) OnClientFinished();
}

// The client may still be reading. If it is not, the PING draws a reset that tells us.
void ServerConnection::OnClientFinished() {
  state_ = State::kClosing;
  for (Stream* stream : AllStreams()) {
    if (!stream->remote_ended()) stream->Cut(LossOf(*stream));
  }
  if (streams_.empty()) return transport_.Shutdown();
  WriteFrame(FrameType::kPing, 0, 0, "anybody?", Output());
}

void ServerConnection::OnStreamRemoved() {
  if (!streams_.empty()) return;
  if (state_ == State::kClosing) return transport_.Shutdown();
  idle_since_ = now();
  SetTimer();
}

Failure ServerConnection::LossOf(const Stream& /*stream*/) const {
  return Failure::ClientLost(/*stalled=*/transport_.error() == ETIMEDOUT);
}

void ServerConnection::OnEnded() {
  timer_.Cancel();
  host_.OnConnectionClosed();
}

// A client that connects during the lame-duck phase would only connect again.
void ServerConnection::Drain(DrainStage stage) {
  if (stage >= DrainStage::kLameDuck) InitiateClose();
}

std::optional<Duration> ServerConnection::TimeAllowed(DrainStage stage) const {
  if (stage < DrainStage::kLameDuck || !options().goaway_complete_timeout) return std::nullopt;
  return options().goaway_initial_timeout + *options().goaway_complete_timeout;
}

// RFC 9113 §6.8.
void ServerConnection::InitiateClose() {
  if (state_ != State::kServing) return;
  state_ = State::kClosingInitiated;
  SendGoaway(kMaxStreamId, kOrderlyClose);
  second_goaway_at_ = now() + options().goaway_initial_timeout;
  SetTimer();
}

void ServerConnection::StopAccepting() {
  second_goaway_at_ = kNever;
  if (state_ != State::kClosing) SendLastGoaway(kOrderlyClose);
}

void ServerConnection::SendLastGoaway(const Error& reason) {
  state_ = State::kClosing;
  SendGoaway(highest_stream_, reason);
  if (streams_.empty()) transport_.Shutdown();
}

void ServerConnection::Cut() {
  StopAccepting();
  for (Stream* stream : AllStreams()) stream->Cut(Failure::CutByDrain());
  transport_.Shutdown();
}

void ServerConnection::VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const {
  visit(0, transport_.held());
  for (const auto& [id, stream] : streams_) visit(id, stream->held() + stream->held_by_handler());
}

void ServerConnection::Shed(uint32_t stream) {
  if (stream == 0) {
    transport_.CountHit(Limit::kMemoryLimit);
    return transport_.Reset();
  }
  if (const auto found = streams_.find(stream); found != streams_.end()) {
    // A handler counts the hit itself.
    if (!found->second->has_handler()) transport_.CountHit(Limit::kMemoryLimit);
    found->second->Cut(Failure::ShortOfMemory());
  }
}

void ServerConnection::OnOptionsChanged() {
  Reconfigure();
  SetTimer();
}

MonotonicTime ServerConnection::HeadDeadline() const {
  return head_since_ == kNever ? kNever : head_since_ + transport_.io().options.http.head_timeout;
}

MonotonicTime ServerConnection::IdleDeadline() const {
  if (!streams_.empty() || state_ != State::kServing) return kNever;
  return idle_since_ + transport_.io().options.http.idle_timeout;
}

void ServerConnection::SetTimer() {
  timer_.Set(std::min({HeadDeadline(), IdleDeadline(), second_goaway_at_}));
}

void ServerConnection::OnTimeout() {
  if (!transport_.open()) return;
  if (now() >= HeadDeadline()) {
    transport_.CountHit(Limit::kHeadTimeout);
    return Fail({ErrorCode::kEnhanceYourCalm, "a head took longer than http.head_timeout"});
  }
  if (now() >= second_goaway_at_) StopAccepting();
  if (now() >= IdleDeadline()) InitiateClose();
  SetTimer();
}

}  // namespace outrider::http2
