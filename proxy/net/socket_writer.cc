#include "proxy/net/socket_writer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "proxy/log/log.h"
#include "proxy/net/socket.h"

namespace outrider {
namespace {

constexpr size_t kMaxGathered = 64;

// The kernel spends most of a KiB on each piece, so smaller writes are better left to join.
constexpr size_t kLeastPiece = size_t{1} << 10;

WriteResult ResultOf(ssize_t sent) {
  if (sent >= 0) return {.moved = true};
  return errno == EAGAIN ? WriteResult{.full = true} : WriteResult{.error = errno};
}

WriteResult WriteGathered(int fd, Chain& from, size_t limit, int flags) {
  std::array<iovec, kMaxGathered> parts;
  size_t count = 0;
  size_t offered = 0;
  auto at = from.begin();
  for (; at != Chain::end() && at.in_memory() && count < parts.size() && offered < limit; ++at) {
    const std::string_view bytes = (*at).substr(0, limit - offered);
    parts[count++] = {const_cast<char*>(bytes.data()), bytes.size()};
    offered += bytes.size();
  }
  const msghdr message = {.msg_iov = parts.data(), .msg_iovlen = count};
  const bool heads_unseen = at != Chain::end() && !at.in_memory();
  flags |= MSG_NOSIGNAL | (heads_unseen ? MSG_MORE : 0);
  const ssize_t sent =
      count == 1 ? send(fd, parts[0].iov_base, offered, flags) : sendmsg(fd, &message, flags);
  if (sent < 0) return ResultOf(sent);
  from.Drop(sent);
  return {.full = static_cast<size_t>(sent) < offered, .moved = true};
}

// Only EAGAIN shows that the socket is full: a splice may stop short for reasons of its own.
WriteResult WritePiped(int fd, Chain& from, bool more) {
  WriteResult result;
  from.DrainPipe([&](int pipe, size_t size) {
    const ssize_t sent =
        splice(pipe, nullptr, fd, nullptr, size, SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0));
    result = ResultOf(sent);
    return static_cast<size_t>(std::max<ssize_t>(sent, 0));
  });
  return result;
}

// A short count may also mean that the file has ended, which the next call shows.
WriteResult WriteRange(int fd, Chain& from) {
  const Chain::FileRange range = from.front_range();
  auto offset = static_cast<off_t>(range.offset);
  const ssize_t sent = sendfile(fd, range.fd, &offset, range.size);
  if (sent == 0 || (sent < 0 && errno == EIO)) {
    LogThrottled(Severity::kWarning, "cannot serve a file",
                 {{"error", "the file could not be read to its end"}});
    return {.error = EIO};
  }
  if (sent > 0) from.Drop(sent);
  return ResultOf(sent);
}

}  // namespace

WriteResult WriteSome(int fd, Chain& from, bool more) {
  if (from.begin().in_memory()) return WriteGathered(fd, from, from.size(), more ? MSG_MORE : 0);
  return from.begin().piped() ? WritePiped(fd, from, more) : WriteRange(fd, from);
}

WriteResult WritePiece(int fd, Chain& from, size_t size) {
  if (!from.begin().in_memory()) return WriteSome(fd, from, /*more=*/false);
  return WriteGathered(fd, from, size, from.size() >= kLeastPiece ? MSG_EOR : 0);
}

bool NeedsCork(const Chain& from, bool more) {
  return from.begin().in_file() && (more || from.front_range().size < from.size());
}

void SetCork(int fd, bool corked) { SetSocketOption(fd, IPPROTO_TCP, TCP_CORK, corked ? 1 : 0); }

}  // namespace outrider
