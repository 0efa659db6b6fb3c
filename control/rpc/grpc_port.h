#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "control/rpc/tunnel_door.h"
#include "proxy/event/loop.h"
#include "proxy/net/acceptor.h"

namespace outrider::rpc {

// Accepts a gRPC server's connections, on a thread of its own. gRPC's own listener would give up
// for good when descriptors first ran out, and would let anybody keep any number of connections.
//
// A TCP connection is a stranger's until the server vouches for it. Strangers are limited in number
// and in what they may send, and no other connection is ever closed for their sake.
class GrpcPort final : private Acceptor::Handler {
 public:
  // What all the strangers' open connections may have sent between them. gRPC gathers a whole
  // message before it checks its size, so nothing else bounds the memory that they take.
  static constexpr uint64_t kMaxStrangerBytes = 64 << 20;

  // Takes over the descriptor.
  using HandOver = std::function<void(int fd)>;

  GrpcPort(size_t max_strangers, bool takes_tunnels)
      : max_strangers_(max_strangers), takes_tunnels_(takes_tunnels) {}
  ~GrpcPort() { Close(); }

  void Open(std::unique_ptr<Loop> loop, ListeningSocket socket, HandOver hand_over);
  // Accepts no more. The connections are gRPC's to close.
  void Close();

  // Marks the connection from `peer`, spelled as by PeerAddress, as no longer a stranger's.
  // Any thread may call.
  void Vouch(const std::string& peer);

 private:
  // gRPC owns the descriptor, and does not say when it closes it. The inode tells whether the
  // number still stands for the same socket.
  struct Stranger {
    bool IsAt(int descriptor) const;

    int fd;
    ino_t inode;
    std::string peer;
    std::string host;
    MonotonicTime since;
  };
  using Strangers = std::list<Stranger>;

  void Run(ListeningSocket socket);
  bool HasRoom() override;
  void OnAccept(Fd fd, const PeerAddress& peer) override;
  void OnOutOfDescriptors() override;
  void Admit(Fd fd);
  void Review();

  // These need `mutex_`.
  void ForgetClosed();
  bool EvictOne();
  void Evict(Strangers::iterator stranger, const char* cause);

  const size_t max_strangers_;
  const bool takes_tunnels_;
  std::unique_ptr<Loop> loop_;
  HandOver hand_over_;

  // The thread's own.
  int listening_fd_ = -1;
  Fd slot_;  // A descriptor to duplicate into, since there may be no other.
  Timer* review_ = nullptr;
  TunnelDoor* door_ = nullptr;

  std::mutex mutex_;
  Strangers strangers_;  // The oldest first.

  std::thread thread_;
};

}  // namespace outrider::rpc
