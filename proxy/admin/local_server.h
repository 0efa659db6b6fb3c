#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "proxy/event/list.h"
#include "proxy/http/stream.h"
#include "proxy/net/acceptor.h"
#include "proxy/net/io_context.h"
#include "proxy/tls/session.h"

namespace outrider::admin {

// A small HTTP server on a thread of its own, for requests that this process answers itself. In
// clear it speaks only HTTP/1.
class LocalServer final : private Acceptor::Handler {
 public:
  // Makes the handler of each request, on the server's thread.
  using Factory = std::function<std::unique_ptr<Stream::Handler>(IoContext&, Stream&)>;

  // Makes the session of each connection, on the server's thread. Null closes the connection.
  using SessionFactory = std::function<std::unique_ptr<tls::Session>()>;

  // At `max_connections`, or when descriptors run out, one gives way to each newcomer. It is of the
  // host that is furthest over its share: the longest idle, or else the one with the newest
  // request.
  static absl::StatusOr<std::unique_ptr<LocalServer>> Start(const char* thread_name,
                                                            const AddressText& address,
                                                            size_t max_connections, Factory factory,
                                                            SessionFactory sessions = nullptr);
  ~LocalServer();

  // From now on, asks each client to close its connection after a request. Any thread may call.
  void SendClientsAway();

  const Address& address() const { return address_; }

  // Only the loop's `Post` is for other threads.
  IoContext& io() { return io_; }

 private:
  class Connection;

  LocalServer(std::unique_ptr<Loop> loop, ListeningSocket socket, size_t max_connections,
              Factory factory, SessionFactory sessions);

  void Run(ListeningSocket socket);
  void EvictOneBeyond(size_t limit);
  bool HasRoom() override { return true; }
  void OnAccept(Fd fd, const PeerAddress& peer) override;
  void OnOutOfDescriptors() override { EvictOneBeyond(DescriptorReserve::kSize - 1); }

  const std::unique_ptr<Loop> loop_;
  const Address address_;
  const size_t max_connections_;
  const Factory factory_;
  const SessionFactory sessions_;
  IoContext io_;
  bool sends_away_ = false;
  List<Connection> connections_;  // Owned. By when each connected, or last made a request.
  std::thread thread_;
};

// For a handler that answers from the head alone, and discards any body.
class BodilessHandler : public Stream::Handler {
 public:
  size_t Wanted() final { return BlockPool::kMaxCapacity; }
  void OnData(Chain& from, size_t size, bool /*end*/) final { from.Drop(size); }
  void OnTrailers(HeadPtr /*trailers*/) final {}
  void OnCredit() final {}
};

}  // namespace outrider::admin
