#include "proxy/log/write_all.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace outrider {

std::string_view WriteAll(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(fd, text.data(), text.size());
    if (written > 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever opened it made it non-blocking.
      pollfd output = {.fd = fd, .events = POLLOUT};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      break;
    }
  }
  return text;
}

}  // namespace outrider
