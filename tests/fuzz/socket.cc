#include "tests/fuzz/socket.h"

#include <sys/socket.h>

#include <array>

#include "tests/fuzz/target.h"

namespace outrider::fuzz {

std::pair<Fd, Fd> SocketPair() {
  std::array<int, 2> ends;
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
          "no descriptors leak");
  return {Fd(ends[0]), Fd(ends[1])};
}

void Send(const Fd& fd, std::string_view bytes) {
  send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

std::string Receive(const Fd& fd) {
  std::string bytes;
  std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = recv(fd.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    bytes.append(buffer.data(), size);
  }
  return bytes;
}

}  // namespace outrider::fuzz
