#include "proxy/net/name_lookup.h"

#include <ares.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <utility>

#include "proxy/net/socket.h"

namespace outrider {
namespace {

// c-ares doubles the wait for the second try, so one silent server costs three seconds.
constexpr int kFirstWaitMilliseconds = 1000;
constexpr int kTries = 2;

}  // namespace

NameLookup::NameLookup(Loop& loop, const std::string& host, uint16_t port, Callback done)
    : loop_(loop),
      done_(done),
      timer_(loop.timers(), Callback::To<&NameLookup::Process>(this), TaskName::kDns) {
  timer_.Set(loop.now());
  ares_options options = {};
  options.timeout = kFirstWaitMilliseconds;
  options.tries = kTries;
  // c-ares 1.18 would append the search domains even to a name that ends with a dot.
  const int no_search = host.ends_with('.') ? ARES_OPT_DOMAINS | ARES_OPT_NDOTS : 0;
  const int status =
      ares_init_options(&channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | no_search);
  if (status != ARES_SUCCESS) {
    OnAnswer(status, 0, nullptr);
    return;
  }
  ares_set_socket_callback(
      channel_,
      [](ares_socket_t fd, int /*type*/, void* erased) {
        auto& self = *static_cast<NameLookup*>(erased);
        return self.loop_.Watch(fd, self) ? ARES_SUCCESS : -1;
      },
      this);
  ares_addrinfo_hints hints = {};
  hints.ai_flags = ARES_AI_NOSORT | ARES_AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  ares_getaddrinfo(
      channel_, host.c_str(), std::to_string(port).c_str(), &hints,
      [](void* erased, int result, int timeouts, ares_addrinfo* found) {
        static_cast<NameLookup*>(erased)->OnAnswer(result, timeouts, found);
        if (found != nullptr) ares_freeaddrinfo(found);
      },
      this);
}

NameLookup::~NameLookup() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

void NameLookup::OnAnswer(int status, int timeouts, const ares_addrinfo* found) {
  NameAnswer& answer = answer_.emplace();
  answer.timed_out = timeouts > 0;
  answer.no_such_name = timeouts == 0 && (status == ARES_ENOTFOUND || status == ARES_ENODATA);
  if (status != ARES_SUCCESS) {
    answer.error = ares_strerror(status);
    return;
  }
  int ttl = std::numeric_limits<int>::max();
  for (const ares_addrinfo_cname* alias = found->cnames; alias != nullptr; alias = alias->next) {
    ttl = std::min(ttl, alias->ttl);
  }
  for (const ares_addrinfo_node* node = found->nodes; node != nullptr; node = node->ai_next) {
    const Address address(node->ai_addr, node->ai_addrlen);
    // Such as IPv6 addresses, in a pod that has none itself.
    if (!HasRouteTo(address)) continue;
    answer.addresses.push_back(address);
    ttl = std::min(ttl, node->ai_ttl);
  }
  answer.ttl = std::chrono::seconds(ttl);
  if (answer.addresses.empty()) answer.error = "there is no route to any of its addresses";
}

void NameLookup::OnEvents(uint32_t /*events*/) {
  if (!answer_) timer_.Set(loop_.now());
}

// The loop reports edges, and c-ares reads a TCP socket only once for each call.
bool NameLookup::ProcessReadySocket() {
  std::array<ares_socket_t, ARES_GETSOCK_MAXNUM> sockets;
  const auto wanted = static_cast<unsigned>(ares_getsock(channel_, sockets.data(), sockets.size()));
  for (size_t i = 0; i < sockets.size() && (wanted >> i & 1) != 0; ++i) {
    const bool writes = (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1) != 0;
    pollfd one = {.fd = sockets[i], .events = static_cast<short>(POLLIN | (writes ? POLLOUT : 0))};
    if (poll(&one, 1, 0) <= 0) continue;
    ares_process_fd(channel_, (one.revents & ~POLLOUT) != 0 ? one.fd : ARES_SOCKET_BAD,
                    (one.revents & POLLOUT) != 0 ? one.fd : ARES_SOCKET_BAD);
    return true;
  }
  return false;
}

void NameLookup::Process() {
  if (!answer_ && ProcessReadySocket()) return timer_.Set(loop_.now());
  if (!answer_) ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // Its timeouts.
  if (answer_) return done_();
  timeval longest = {.tv_sec = 1};
  timeval storage;
  const timeval* wait = ares_timeout(channel_, &longest, &storage);
  timer_.Set(loop_.now() + std::chrono::seconds(wait->tv_sec) +
             std::chrono::microseconds(wait->tv_usec));
}

}  // namespace outrider
