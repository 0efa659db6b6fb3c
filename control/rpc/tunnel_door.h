#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "proxy/event/fd.h"
#include "proxy/event/list.h"
#include "proxy/event/loop.h"

namespace outrider::rpc {

// Lets a gRPC port be reached through a proxy that speaks only HTTP/1.1, as the Kubernetes API
// server's does. A connection that begins with a request to upgrade to kTunnelProtocol is answered
// 101, and is from then on like any other: TLS and gRPC follow. It lives on its loop's thread.
class TunnelDoor {
 public:
  static constexpr size_t kMaxHeadBytes = 32 << 10;
  // For a connection's first bytes, and for the whole of its request.
  static constexpr std::chrono::seconds kPatience{20};

  // Takes a connection whose next bytes are gRPC's.
  using Admit = std::function<void(Fd)>;

  TunnelDoor(Loop& loop, Admit admit);
  ~TunnelDoor();

  // Takes a connection that has just been accepted.
  void Add(Fd fd);

 private:
  class Visitor;

  Loop& loop_;
  const Admit admit_;
  List<Visitor> visitors_;  // Owned.
};

}  // namespace outrider::rpc
