#pragma once

#include <optional>

#include "proxy/config/address.h"
#include "proxy/event/loop.h"
#include "proxy/net/descriptor_reserve.h"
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
    // A client is waiting and there is no descriptor for it, so an idle connection might give way.
    virtual void OnOutOfDescriptors() {}

   protected:
    ~Handler() = default;
  };

  // A port by which the process is watched or steered keeps descriptors of its own.
  enum class Reserve : bool { kNone, kKept };

  Acceptor(Loop& loop, ListeningSocket socket, Handler& handler, Reserve reserve = Reserve::kNone);
  ~Acceptor();

  // Accepts all that is waiting, room or not: closing the socket would reset it.
  void AcceptWaiting();

 private:
  enum class Outcome : uint8_t { kMore, kEmpty, kBlocked };

  void OnEvents(uint32_t events) override;
  void AcceptBatch();
  Outcome AcceptOne();
  void Refill();

  Loop& loop_;
  ListeningSocket socket_;
  Handler& handler_;
  bool watched_ = false;
  bool lacked_descriptor_ = false;
  Task task_{TaskName::kAccept, Callback::To<&Acceptor::AcceptBatch>(this)};
  Timer retry_;
  std::optional<DescriptorReserve> reserve_;
  Timer refill_;
};

}  // namespace outrider
