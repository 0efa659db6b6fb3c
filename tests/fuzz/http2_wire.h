#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/net/transport.h"
#include "tests/fuzz/socket.h"

namespace outrider::fuzz {

// An open transport for an HTTP/2 connection, its loop, and the peer's end of its socket.
class Http2Wire final : Transport::Handler {
 public:
  explicit Http2Wire(Side side);

  Transport& transport() { return transport_; }

  // The peer sends that, and reads what comes of it.
  void Say(std::string_view bytes);
  // Checks the frames that the peer has been sent, and closes its end.
  void HangUp();
  // Turns the loop a few times.
  void Settle();

 private:
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override {}

  const Side side_;
  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  IoContext io_{.loop = *loop_};
  std::pair<Fd, Fd> ends_ = SocketPair();
  Fd& peer_ = ends_.first;
  Transport transport_{io_, std::move(ends_.second), side_, *this};
  std::string heard_;
};

}  // namespace outrider::fuzz
