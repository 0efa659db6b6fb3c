#pragma once

#include "proxy/net/io_context.h"

namespace outrider {

class Transport;

// Schedules and runs a Transport's TLS handshake. A client waits in a backlog until its hello is
// answered, since that is where the costly signature is made. Handshakes past that point, and our
// own, go ahead of the backlog. `transport` is always the one that it is part of.
class Handshake {
 public:
  // The transport has its session, and that has the bytes so far.
  void Begin(Transport& transport);
  // Has the next step run when its turn comes.
  void Schedule(Transport& transport) const;
  void Step(Transport& transport);
  // Counts the result, and leaves the transport open.
  void End(Transport& transport, HandshakeResult result);

 private:
  void LeaveBacklog(IoContext& io) const;

  bool in_backlog_ = false;
};

}  // namespace outrider
