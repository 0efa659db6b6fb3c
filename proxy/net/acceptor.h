#pragma once

#include "proxy/event/loop.h"
#include "proxy/net/address.h"
#include "proxy/net/socket.h"

namespace outrider {

// Takes connections from a listening socket, which it owns. When there is no room or no
// descriptor, they wait in the kernel's queue and it looks again shortly.
class Acceptor final : private Pollable {
 public:
  class Handler {
   public:
    virtual bool HasRoom() = 0;
    virtual void OnAccept(Fd fd, const PeerAddress& peer) = 0;

   protected:
    ~Handler() = default;
  };

  Acceptor(Loop& loop, ListeningSocket socket, Handler& handler);
  ~Acceptor();

  // Accepts all that is waiting, room or not: closing the socket would reset it.
  void AcceptWaiting();

 private:
  enum class Outcome : uint8_t { kMore, kEmpty, kBlocked };

  void OnEvents(uint32_t events) override;
  void AcceptBatch();
  Outcome AcceptOne();

  Loop& loop_;
  ListeningSocket socket_;
  Handler& handler_;
  bool watched_ = false;
  Task task_{TaskName::kAccept, Callback::To<&Acceptor::AcceptBatch>(this)};
  Timer retry_;
};

}  // namespace outrider
