#include "control/capture/netfilter.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

#include "proxy/event/fd.h"

namespace outrider::capture {
namespace {

template <typename Value>
std::string_view BytesOf(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// The kernel has answered by the time that `send` returns. Any error comes before the one
// acknowledgement that was asked for.
int ReadVerdict(int fd) {
  struct {
    nlmsghdr header;
    nlmsgerr body;
  } answer = {};
  ssize_t size = 0;
  do {
    size = recv(fd, &answer, sizeof(answer), MSG_DONTWAIT);
  } while (size < 0 && errno == ENOBUFS);  // Later errors did not fit the queue.
  if (size < 0) return errno;
  return size == sizeof(answer) && answer.header.nlmsg_type == NLMSG_ERROR ? -answer.body.error
                                                                           : EPROTO;
}

}  // namespace

Attributes& Attributes::Bytes(uint16_t type, std::string_view value) {
  const nlattr header = {static_cast<uint16_t>(sizeof(nlattr) + value.size()), type};
  encoded_.append(BytesOf(header)).append(value);
  encoded_.resize(NLMSG_ALIGN(encoded_.size()));
  return *this;
}

Attributes& Attributes::Text(uint16_t type, const char* value) {
  return Bytes(type, {value, std::strlen(value) + 1});
}

Attributes& Attributes::Number(uint16_t type, uint32_t value) {
  return Bytes(type, BytesOf(htonl(value)));
}

Attributes& Attributes::Nested(uint16_t type, const Attributes& inner) {
  return Bytes(type | NLA_F_NESTED, inner.encoded_);
}

Transaction::Transaction() { Append(NFNL_MSG_BATCH_BEGIN, 0, NFPROTO_UNSPEC, ""); }

void Transaction::Add(uint16_t type, uint16_t flags, const Attributes& attributes) {
  Append(NFNL_SUBSYS_NFTABLES << 8 | type, flags, NFPROTO_INET, attributes.encoded());
}

void Transaction::Append(uint16_t type, uint16_t flags, uint8_t family,
                         const std::string& payload) {
  const nfgenmsg subsystem = {family, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
  const nlmsghdr header = {
      .nlmsg_len = static_cast<uint32_t>(sizeof(nlmsghdr) + sizeof(subsystem) + payload.size()),
      .nlmsg_type = type,
      .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | flags)};
  last_ = messages_.size();
  messages_.append(BytesOf(header)).append(BytesOf(subsystem)).append(payload);
}

int Transaction::Commit() && {
  nlmsghdr last = {};
  std::memcpy(&last, &messages_[last_], sizeof(last));
  last.nlmsg_flags |= NLM_F_ACK;
  std::memcpy(&messages_[last_], &last, sizeof(last));
  Append(NFNL_MSG_BATCH_END, 0, NFPROTO_UNSPEC, "");

  const Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER));
  if (!fd.valid()) return errno;
  // A batch is one datagram, and must fit the buffer.
  const int room = static_cast<int>(messages_.size());
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
  if (send(fd.get(), messages_.data(), messages_.size(), 0) < 0) return errno;
  return ReadVerdict(fd.get());
}

}  // namespace outrider::capture
