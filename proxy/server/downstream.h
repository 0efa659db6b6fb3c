#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>

#include "proxy/event/list.h"
#include "proxy/http1/server_connection.h"
#include "proxy/net/transport.h"
#include "proxy/route/exchange.h"
#include "proxy/server/drain.h"
#include "proxy/server/reports.h"
#include "proxy/tunnel/tunnel.h"

namespace outrider {

class Frontend;
struct IdleTag;

// One client's connection, from accept to close: it finds out the protocol, holds the transport
// across a switch, and keeps the deadlines of age and of drains.
class Downstream final : public ListNode<Downstream>,
                         public ListNode<IdleTag>,
                         private Transport::Handler,
                         private http1::ServerConnection::Host,
                         private Exchange::Client,
                         private Tunnel::Owner {
 public:
  Downstream(Frontend& frontend, Fd fd, const PeerAddress& peer, uint64_t id);
  ~Downstream();

  uint64_t id() const { return id_; }
  // All but the listener and the worker.
  ConnectionInfo Describe() const;

  // At once, for a TCP listener, since the server may speak first. See Exchange::ConnectTcp.
  void SpeakTcp(const Address& local);

  void Obey(const DrainOrder& order);
  // Closes by a drain's steps, but lets requests take as long as they need.
  void CloseGently();

  void OnOptionsChanged();

  // Null until the protocol is known.
  ServerConnection* protocol() const { return protocol_.get(); }

  // These are for a connection that has no request; see Occupancy.
  void BeginIdling();
  MonotonicTime idle_since() const { return idle_since_; }
  // Whether closing it would lose nothing: no response waits to leave, nor a request to be read.
  bool IsQuiet() const;
  void Evict();

 private:
  // Until the protocol is known.
  void OnOpen() override;
  void OnHandshakeFailed(const tls::Session::Fault& fault) override;
  size_t InputWanted() override { return Transport::kUnlimited; }
  void OnInput() override;
  void OnClosed() override { OnConnectionClosed(); }

  std::unique_ptr<Stream::Handler> Accept(Stream& stream) override;
  bool UpgradeToHttp2(HeadPtr& request, std::string_view settings) override;
  void OnSwitched(std::unique_ptr<ServerConnection> next) override;
  void OnConnectionClosed() override;

  const PeerAddress& peer() const override { return peer_; }
  Transport& transport() override { return transport_; }
  void OnExchangeEnded() override;
  void OpenTunnel(std::optional<websocket::DeflateTerms> offer, Head& response, Stream& client,
                  Stream& application) override;
  void OnTunnelClosed(Tunnel& tunnel) override;

  const Options& options() const { return transport_.io().options; }
  MonotonicTime now() const { return transport_.io().loop.now(); }

  void Speak(Protocol protocol);
  void Refuse(const Failure& failure);
  DrainStage Stage() const;
  void Advance();
  void Cut();
  MonotonicTime OwnDeadline() const;
  MonotonicTime CutTime() const;
  MonotonicTime TunnelDeadline() const;
  void SetTimer();
  void OnTimeout();

  // A drain that this connection is in.
  struct Membership {
    DrainOrder order;
    MonotonicTime time_up = kNever;  // By the protocol's own options.
  };

  Frontend& frontend_;
  Transport transport_;
  std::unique_ptr<ServerConnection> protocol_;
  std::unique_ptr<Stream::Handler> tcp_exchange_;  // Until its tunnel is open.
  List<Tunnel> tunnels_;                           // Owned.
  Timer timer_;
  std::forward_list<Membership> drains_;
  const uint64_t id_;
  const MonotonicTime accepted_;
  MonotonicTime idle_since_;
  MonotonicTime first_byte_ = kNever;
  MonotonicTime silent_until_ = kNever;
  const PeerAddress peer_;
  uint32_t exchanges_ = 0;
  bool closing_gently_ = false;
  bool cut_ = false;
};

}  // namespace outrider
