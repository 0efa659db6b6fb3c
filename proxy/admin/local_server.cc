#include "proxy/admin/local_server.h"

#include <pthread.h>

#include <string>
#include <utility>

#include "proxy/admin/crowd.h"
#include "proxy/http1/server_connection.h"
#include "proxy/http2/server_connection.h"
#include "proxy/log/log.h"
#include "proxy/net/transport.h"

namespace outrider::admin {

class LocalServer::Connection final : public ListNode<Connection>,
                                      private http1::ServerConnection::Host,
                                      private Transport::Handler {
 public:
  // With no `session` it is in clear.
  Connection(LocalServer& server, Fd fd, const PeerAddress& peer,
             std::unique_ptr<tls::Session> session)
      : server_(server),
        host_(Crowd::HostOf(peer)),
        transport_(server.io_, std::move(fd), Side::kDownstream, *this),
        handshake_timer_(server.loop_->timers(), Callback::To<&Connection::Close>(this)) {
    if (session == nullptr) {
      Speak();
    } else {
      handshake_timer_.Set(server.loop_->now() + server.io_.options.http.head_timeout);
      transport_.StartTls(std::move(session));
    }
  }

  const std::string& host() const { return host_; }
  bool open() const { return handshake_timer_.armed() || transport_.open(); }
  // One that has yet to finish its first head counts as idle.
  bool idle() const { return !has_asked_ || protocol_->open_requests() == 0; }

  void Close() {
    handshake_timer_.Cancel();
    transport_.Close();
  }

  void SendAway() {
    if (protocol_) protocol_->Drain(DrainStage::kLameDuck);
  }

 private:
  void Speak() {
    handshake_timer_.Cancel();
    Host& host = *this;
    if (transport_.tls() != nullptr && transport_.tls()->alpn() == "h2") {
      protocol_ = std::make_unique<http2::ServerConnection>(transport_, host);
    } else {
      protocol_ = std::make_unique<http1::ServerConnection>(transport_, host);
    }
    if (server_.sends_away_) protocol_->Drain(DrainStage::kNotice);
  }

  std::unique_ptr<Stream::Handler> Accept(Stream& stream) override {
    has_asked_ = true;
    server_.connections_.PushBack(*this);
    return server_.factory_(server_.io_, stream);
  }

  bool UpgradeToHttp2(HeadPtr& /*request*/, std::string_view /*settings*/) override {
    return false;
  }

  void OnSwitched(std::unique_ptr<ServerConnection> next) override {
    server_.loop_->Retire(std::exchange(protocol_, std::move(next)));
  }

  void OnConnectionClosed() override {
    Unlink();
    server_.loop_->Retire(std::unique_ptr<Connection>(this));
  }

  // These are for the handshake, after which `protocol_` takes the transport over.
  void OnOpen() override { Speak(); }
  void OnHandshakeFailed(const tls::Session::Fault& fault) override {
    LogThrottled(Severity::kInfo, "TLS handshake failed", {{"peer", host_}, {"error", fault.text}});
    transport_.Shutdown();
  }
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override {
    handshake_timer_.Cancel();
    OnConnectionClosed();
  }

  LocalServer& server_;
  const std::string host_;
  bool has_asked_ = false;
  Transport transport_;
  Timer handshake_timer_;
  std::unique_ptr<ServerConnection> protocol_;
};

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(const char* thread_name,
                                                                const AddressText& address,
                                                                size_t max_connections,
                                                                Factory factory,
                                                                SessionFactory sessions) {
  absl::StatusOr<ListeningSocket> socket = ListeningSocket::Open(address);
  if (!socket.ok()) return socket.status();
  absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
  if (!loop.ok()) return loop.status();
  std::unique_ptr<LocalServer> server(new LocalServer(*std::move(loop), *std::move(socket),
                                                      max_connections, std::move(factory),
                                                      std::move(sessions)));
  pthread_setname_np(server->thread_.native_handle(), thread_name);
  return server;
}

LocalServer::LocalServer(std::unique_ptr<Loop> loop, ListeningSocket socket, size_t max_connections,
                         Factory factory, SessionFactory sessions)
    : loop_(std::move(loop)),
      address_(socket.address),
      max_connections_(max_connections),
      factory_(std::move(factory)),
      sessions_(std::move(sessions)),
      io_{.loop = *loop_},
      thread_(&LocalServer::Run, this, std::move(socket)) {}

LocalServer::~LocalServer() {
  loop_->Post([this] { loop_->Stop(); });
  thread_.join();
}

void LocalServer::SendClientsAway() {
  loop_->Post([this] {
    sends_away_ = true;
    for (Connection& connection : connections_) connection.SendAway();
  });
}

void LocalServer::Run(ListeningSocket socket) {
  const Acceptor acceptor(*loop_, std::move(socket), *this, Acceptor::Reserve::kKept);
  loop_->Run();
  while (!connections_.empty()) delete &connections_.PopFront();
  loop_->FreeRetired();
}

void LocalServer::EvictOneBeyond(size_t limit) {
  Crowd crowd;
  size_t count = 0;
  for (const Connection& connection : connections_) {
    if (!connection.open()) continue;
    crowd.Add(connection.host());
    ++count;
  }
  if (count <= limit) return;
  const auto rank = [&crowd](const Connection& connection) {
    return std::pair(crowd.Excess(connection.host()), connection.idle());
  };
  Connection* victim = nullptr;
  for (Connection& connection : connections_) {
    if (!connection.open()) continue;
    // Newcomers displace one another, and not a hook that has been waiting since before they came.
    if (victim == nullptr || rank(connection) > rank(*victim) ||
        (rank(connection) == rank(*victim) && !connection.idle())) {
      victim = &connection;
    }
  }
  if (victim != nullptr) victim->Close();
}

void LocalServer::OnAccept(Fd fd, const PeerAddress& peer) {
  std::unique_ptr<tls::Session> session = sessions_ ? sessions_() : nullptr;
  if (sessions_ && session == nullptr) return;
  EvictOneBeyond(max_connections_ - 1);
  connections_.PushBack(*new Connection(*this, std::move(fd), peer, std::move(session)));
}

}  // namespace outrider::admin
