#include "proxy/server/downstream.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "proxy/http/upgrade.h"
#include "proxy/http2/server_connection.h"
#include "proxy/log/log.h"
#include "proxy/server/frontend.h"
#include "proxy/tunnel/byte_connections.h"
#include "proxy/websocket/session.h"

namespace outrider {
namespace {

// Enough of HTTP/2's preface to tell it from any HTTP/1 request.
constexpr std::string_view kPrefaceStart = "PRI * HTTP/2.0";

// For a connection that has sent nothing when a drain closes its listener.
constexpr Duration kSilentGrace = std::chrono::seconds(1);

// For the last words of a connection that has been cut, or has had to give way.
constexpr Duration kCutGrace = std::chrono::milliseconds(250);
constexpr Duration kEvictionGrace = std::chrono::milliseconds(1);

// From 90% to 110% of `age`, so that connections opened together do not all end together.
Duration WithJitter(Duration age, uint64_t id) {
  const auto thousandth = static_cast<int64_t>((id * 0x9e3779b97f4a7c15 >> 32) % 201);
  return age / 1000 * (900 + thousandth);
}

}  // namespace

Downstream::Downstream(Frontend& frontend, Fd fd, const PeerAddress& peer, uint64_t id)
    : frontend_(frontend),
      transport_(frontend.io(), std::move(fd), Side::kDownstream, *this),
      timer_(frontend.io().loop.timers(), Callback::To<&Downstream::OnTimeout>(this)),
      id_(id),
      accepted_(now()),
      peer_(peer) {
  BeginIdling();
  SetTimer();
}

Downstream::~Downstream() {
  while (!tunnels_.empty()) delete &tunnels_.PopFront();
}

ConnectionInfo Downstream::Describe() const {
  return {.id = id_,
          .peer = peer_.ToString(),
          .protocol = protocol_ ? kProtocolNames[static_cast<size_t>(transport_.protocol())] : "",
          .tls = transport_.tls() != nullptr,
          .draining = Stage() != DrainStage::kNone,
          .streams = exchanges_,
          .read_size = transport_.read_size(),
          .age = now() - accepted_};
}

void Downstream::OnOptionsChanged() {
  transport_.OnOptionsChanged();
  if (protocol_) protocol_->OnOptionsChanged();
  for (Tunnel& tunnel : tunnels_) tunnel.OnOptionsChanged();
  SetTimer();
}

// Giving way.

void Downstream::BeginIdling() {
  idle_since_ = now();
  frontend_.occupancy().AddIdle(*this);
}

bool Downstream::IsQuiet() const {
  if (transport_.backlog() > 0) return false;
  // Half a head does not count, or sending heads slowly would hold a place.
  return transport_.protocol() == Protocol::kHttp1 ? !transport_.has_news()
                                                   : protocol_->open_requests() == 0;
}

// With no time to linger, since the descriptor is wanted.
void Downstream::Evict() {
  ListNode<IdleTag>::Unlink();
  transport_.CountHit(Limit::kMaxConnections);
  if (protocol_ && protocol_->open_requests() == 0) protocol_->Cut();
  cut_ = true;
  timer_.Set(now() + kEvictionGrace);
}

// Finding the protocol.

void Downstream::OnInput() {
  const Chain& input = transport_.input();
  if (input.empty()) {
    if (transport_.input_ended()) transport_.Close();
    return;
  }
  if (first_byte_ == kNever) {
    first_byte_ = now();
    SetTimer();
    if (frontend_.tls() != nullptr) return transport_.StartTls(frontend_.tls()->NewSession());
  }
  std::array<char, kPrefaceStart.size()> buffer;
  const std::string_view start(buffer.data(), input.CopyTo(buffer));
  if (start == kPrefaceStart) return Speak(Protocol::kHttp2);
  if (!kPrefaceStart.starts_with(start) || transport_.input_ended()) Speak(Protocol::kHttp1);
}

void Downstream::OnOpen() {
  Speak(transport_.tls()->alpn() == "h2" ? Protocol::kHttp2 : Protocol::kHttp1);
}

void Downstream::OnHandshakeFailed(const tls::Session::Fault& fault) {
  if (fault.kind == tls::Session::Fault::Kind::kClearHttp) {
    return Refuse(Failure::BadRequest("this port speaks TLS; use https:// in the URL"));
  }
  LogThrottled(Severity::kInfo, "TLS handshake failed",
               {{"peer", peer_.ToString()}, {"error", fault.text}});
  transport_.Shutdown();
}

void Downstream::Refuse(const Failure& failure) {
  auto connection =
      std::make_unique<http1::ServerConnection>(transport_, static_cast<Host&>(*this));
  connection->Refuse(failure);
  protocol_ = std::move(connection);
}

void Downstream::Speak(Protocol protocol) {
  Host& host = *this;
  if (protocol == Protocol::kHttp2) {
    protocol_ = std::make_unique<http2::ServerConnection>(transport_, host);
  } else {
    protocol_ = std::make_unique<http1::ServerConnection>(transport_, host);
  }
  Advance();
}

void Downstream::SpeakTcp(const Address& local) {
  auto connection = std::make_unique<ByteServerConnection>(transport_, static_cast<Host&>(*this));
  tcp_exchange_ = Accept(*connection);
  protocol_ = std::move(connection);
  SetTimer();
  static_cast<Exchange&>(*tcp_exchange_).ConnectTcp(local);
}

bool Downstream::UpgradeToHttp2(HeadPtr& request, std::string_view settings) {
  if (transport_.tls() != nullptr) return false;
  std::unique_ptr<ServerConnection> upgraded =
      http2::ServerConnection::Upgrade(transport_, *this, request, settings);
  if (!upgraded) return false;
  OnSwitched(std::move(upgraded));
  return true;
}

void Downstream::OnSwitched(std::unique_ptr<ServerConnection> next) {
  transport_.io().loop.Retire(std::exchange(protocol_, std::move(next)));
}

// Requests.

std::unique_ptr<Stream::Handler> Downstream::Accept(Stream& stream) {
  ++exchanges_;
  ListNode<IdleTag>::Unlink();
  for (const Membership& member : drains_) ++member.order.drain->active_requests;
  return std::make_unique<Exchange>(frontend_.exchange_context(), frontend_.routes(),
                                    static_cast<Client&>(*this), stream);
}

void Downstream::OnExchangeEnded() {
  if (--exchanges_ == 0 && !cut_) BeginIdling();
  for (const Membership& member : drains_) {
    --member.order.drain->active_requests;
    if (!cut_) ++member.order.drain->finished_requests;
  }
}

// For a drain, a tunnel is its request going on.
void Downstream::OpenTunnel(std::optional<websocket::DeflateTerms> offer, Head& response,
                            Stream& client, Stream& application) {
  websocket::Stats& stats = frontend_.exchange_context().websockets;
  Tunnel& tunnel = IsWebSocket(response) ? *new websocket::Session(*this, stats, offer, response)
                                         : *new Tunnel(*this);
  tunnels_.PushBack(tunnel);
  if (tcp_exchange_) transport_.io().loop.Retire(std::move(tcp_exchange_));
  client.SendHead(response, /*end=*/false);
  tunnel.Join(client, application, IsWebSocket(response) ? Protocol::kWebSocket : Protocol::kTcp);
  if (!drains_.empty()) tunnel.Drain(TunnelDeadline());
}

void Downstream::OnTunnelClosed(Tunnel& tunnel) {
  tunnel.Unlink();
  transport_.io().loop.Retire(std::unique_ptr<Tunnel>(&tunnel));
  OnExchangeEnded();
}

void Downstream::OnConnectionClosed() {
  timer_.Cancel();
  for (const Membership& member : drains_) --member.order.drain->open_connections;
  drains_.clear();
  frontend_.Remove(*this);
}

// Drains.

void Downstream::Obey(const DrainOrder& order) {
  const auto same = [&](const Membership& member) { return member.order.drain == order.drain; };
  if (order.stage == DrainStage::kNone) {
    drains_.remove_if(same);
    return Advance();
  }
  auto member = std::ranges::find_if(drains_, same);
  if (member == drains_.end()) {
    member = drains_.insert_after(drains_.before_begin(), {.order = order});
    ++order.drain->open_connections;
    order.drain->active_requests += exchanges_;
  }
  member->order.deadline = order.deadline;
  if (order.stage == DrainStage::kClosing) member->order.stage = order.stage;
  Advance();
}

void Downstream::CloseGently() {
  closing_gently_ = true;
  Advance();
}

DrainStage Downstream::Stage() const {
  DrainStage stage = closing_gently_ ? DrainStage::kClosing : DrainStage::kNone;
  for (const Membership& member : drains_) stage = std::max(stage, member.order.stage);
  return stage;
}

void Downstream::Advance() {
  if (protocol_) protocol_->Drain(Stage());
  for (Membership& member : drains_) {
    const DrainStage stage = member.order.stage;
    std::optional<Duration> allowed;
    if (protocol_) {
      allowed = protocol_->TimeAllowed(stage);
    } else if (stage == DrainStage::kClosing) {
      allowed = options().http1.shutdown_timeout;
    }
    if (allowed && member.time_up == kNever) member.time_up = now() + *allowed;
  }
  if (!protocol_ && Stage() == DrainStage::kClosing) {
    silent_until_ = std::min(silent_until_, now() + kSilentGrace);
  } else {
    silent_until_ = kNever;
  }
  for (Tunnel& tunnel : tunnels_) tunnel.Drain(TunnelDeadline());
  SetTimer();
}

void Downstream::Cut() {
  cut_ = true;
  const auto open = static_cast<int64_t>(protocol_ ? protocol_->open_requests() : 0);
  for (const Membership& member : drains_) {
    member.order.drain->cut_requests += open;
    // These had their whole answer from the application, but the client had not yet taken it.
    member.order.drain->finished_requests -= std::max<int64_t>(open - exchanges_, 0);
  }
  if (protocol_) return protocol_->Cut();
  transport_.Close();
}

// Deadlines.

// For the first bytes, or else for the connection's age.
MonotonicTime Downstream::OwnDeadline() const {
  const Options::Http& http = options().http;
  if (!protocol_) {
    if (first_byte_ != kNever) return first_byte_ + http.head_timeout;
    return std::min(accepted_ + http.idle_timeout, silent_until_);
  }
  if (closing_gently_ || !http.max_connection_age) return kNever;
  return accepted_ + WithJitter(*http.max_connection_age, id_);
}

MonotonicTime Downstream::CutTime() const {
  MonotonicTime time = kNever;
  for (const Membership& member : drains_) {
    time = std::min(time, member.order.deadline.value_or(member.time_up));
  }
  return time;
}

// While a cluster's routing lags, a client that is sent away would only come back. So a tunnel
// hears of a drain once that is closing, unless its connection's own time is already running.
MonotonicTime Downstream::TunnelDeadline() const {
  const bool leaving = std::ranges::any_of(drains_, [](const Membership& member) {
    return member.order.stage == DrainStage::kClosing ||
           (!member.order.deadline && member.time_up != kNever);
  });
  return leaving ? CutTime() : kNever;
}

void Downstream::SetTimer() {
  if (!cut_) timer_.Set(std::min(OwnDeadline(), CutTime()));
}

void Downstream::OnTimeout() {
  if (cut_) return transport_.Close();
  if (now() >= CutTime()) {
    timer_.Set(now() + kCutGrace);
    return Cut();
  }
  if (protocol_) return CloseGently();
  if (first_byte_ == kNever && transport_.has_news()) return;  // `OnInput` is about to run.
  if (first_byte_ == kNever || !transport_.open()) {
    const bool handshaking = transport_.tls() != nullptr && transport_.error() == 0;
    if (handshaking) transport_.CountHit(Limit::kHeadTimeout);
    return transport_.Close();
  }
  Refuse(Failure::SlowHead());
  SetTimer();
}

}  // namespace outrider
