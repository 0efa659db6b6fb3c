#include "control/rpc/tunnel_door.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/rpc/detour.h"
#include "proxy/http1/message_reader.h"

namespace outrider::rpc {

class TunnelDoor::Visitor final : public ListNode<Visitor>, public Pollable {
 public:
  Visitor(TunnelDoor& door, Fd fd)
      : door_(door),
        fd_(std::move(fd)),
        deadline_(door.loop_.now() + kPatience),
        timer_(door.loop_.timers(), Callback::To<&Visitor::Look>(this)) {
    timer_.Set(deadline_);
  }

  void OnEvents(uint32_t events) override {
    has_hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    timer_.Set(door_.loop_.now());
  }

 private:
  // Only peeks, so that whatever is not the request stays in the socket for gRPC.
  void Look() {
    std::array<char, kMaxHeadBytes> bytes;
    const ssize_t count = recv(fd_.get(), bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return Leave(/*is_admitted=*/false);
    // TLS begins with 0x16, and HTTP/2 with PRI.
    if (count > 0 && bytes[0] != 'G') return Leave(/*is_admitted=*/true);
    const std::string_view seen(bytes.data(), count < 0 ? 0 : count);
    if (const size_t end = seen.find("\r\n\r\n"); end != std::string_view::npos) {
      const std::string_view head = seen.substr(0, end + 4);
      const bool is_read = recv(fd_.get(), bytes.data(), head.size(), MSG_DONTWAIT) > 0;
      return Leave(is_read && Answer(head));
    }
    if (has_hung_up_ || seen.size() == bytes.size() || door_.loop_.now() >= deadline_) {
      return Leave(/*is_admitted=*/false);
    }
    timer_.Set(deadline_);
  }

  // Returns whether the connection has become a tunnel.
  bool Answer(std::string_view request) {
    Chain input(request);
    http1::MessageReader reader(http1::MessageKind::kRequest);
    const auto event = reader.Next(input, /*ended=*/false, {kMaxHeadBytes, /*max_fields=*/200});
    const bool is_tunnel = event.type == http1::MessageReader::Event::Type::kHead && event.end &&
                           reader.TakeHead()->upgrade() == kTunnelProtocol;
    const std::string response =
        absl::StrCat("HTTP/1.1 ",
                     is_tunnel ? "101 Switching Protocols\r\nConnection: Upgrade"
                               : "426 Upgrade Required\r\nContent-Length: 0\r\n"
                                 "Connection: Upgrade, close",
                     "\r\nUpgrade: ", kTunnelProtocol, "\r\n\r\n");
    // Nothing has been sent yet, so there is room for all of it.
    const ssize_t sent =
        send(fd_.get(), response.data(), response.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    return is_tunnel && std::cmp_equal(sent, response.size());
  }

  void Leave(bool is_admitted) {
    door_.loop_.Unwatch(fd_.get());
    if (is_admitted) door_.admit_(std::move(fd_));
    Unlink();
    door_.loop_.Retire(std::unique_ptr<Visitor>(this));
  }

  TunnelDoor& door_;
  Fd fd_;
  const MonotonicTime deadline_;
  Timer timer_;
  bool has_hung_up_ = false;
};

TunnelDoor::TunnelDoor(Loop& loop, Admit admit) : loop_(loop), admit_(std::move(admit)) {}

TunnelDoor::~TunnelDoor() {
  while (!visitors_.empty()) delete &visitors_.PopFront();
  loop_.FreeRetired();
}

void TunnelDoor::Add(Fd fd) {
  const int descriptor = fd.get();
  auto visitor = std::make_unique<Visitor>(*this, std::move(fd));
  if (loop_.Watch(descriptor, *visitor)) visitors_.PushBack(*visitor.release());
}

}  // namespace outrider::rpc
