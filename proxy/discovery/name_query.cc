#include "proxy/discovery/name_query.h"

#include <ares.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <span>
#include <string_view>

namespace outrider::discovery {
namespace {

// c-ares doubles the wait for the second try, so one silent server costs three seconds.
constexpr int kFirstWaitMilliseconds = 1000;
constexpr int kTries = 2;

}  // namespace

std::vector<std::string> NameQuery::SearchList(const std::string& host) {
  std::vector<std::string> names;
  bool as_given_first = true;
  ares_channel channel = nullptr;
  if (!host.ends_with('.') && ares_init(&channel) == ARES_SUCCESS) {
    ares_options options = {};
    int mask = 0;
    if (ares_save_options(channel, &options, &mask) == ARES_SUCCESS) {
      as_given_first = std::ranges::count(host, '.') >= options.ndots;
      for (const std::string_view domain : std::span(options.domains, options.ndomains)) {
        if (domain != ".") names.push_back((host + '.').append(domain));
      }
    }
    ares_destroy_options(&options);
    ares_destroy(channel);
  }
  names.insert(as_given_first ? names.begin() : names.end(), host);
  return names;
}

NameQuery::NameQuery(Loop& loop, Source source, const std::string& name, int family, uint16_t port,
                     Callback done)
    : loop_(loop),
      source_(source),
      done_(done),
      timer_(loop.timers(), Callback::To<&NameQuery::Process>(this), TaskName::kDns) {
  timer_.Set(loop.now());
  std::string lookups = source == Source::kHostsFile ? "f" : "b";
  ares_options options = {};
  options.timeout = kFirstWaitMilliseconds;
  options.tries = kTries;
  options.lookups = lookups.data();
  // With no search domains: c-ares 1.18 would end a search at the first name that a server fails.
  const int status = ares_init_options(
      &channel_, &options,
      ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS | ARES_OPT_NDOTS);
  if (status != ARES_SUCCESS) {
    OnAnswer(status, nullptr);
    return;
  }
  ares_set_socket_callback(
      channel_,
      [](ares_socket_t fd, int /*type*/, void* erased) {
        auto& self = *static_cast<NameQuery*>(erased);
        return self.loop_.Watch(fd, self) ? ARES_SUCCESS : -1;
      },
      this);
  ares_addrinfo_hints hints = {};
  hints.ai_flags = ARES_AI_NOSORT | ARES_AI_NUMERICSERV;
  hints.ai_family = family;
  hints.ai_socktype = SOCK_STREAM;
  ares_getaddrinfo(
      channel_, name.c_str(), std::to_string(port).c_str(), &hints,
      [](void* erased, int result, int /*timeouts*/, ares_addrinfo* found) {
        static_cast<NameQuery*>(erased)->OnAnswer(result, found);
        if (found != nullptr) ares_freeaddrinfo(found);
      },
      this);
}

NameQuery::~NameQuery() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

void NameQuery::OnAnswer(int status, const ares_addrinfo* found) {
  Result& result = result_.emplace(Result{.kind = Result::Kind::kNone});
  if (status != ARES_SUCCESS) {
    // c-ares reports a name that is not in the hosts file as a server that cannot be reached.
    if (source_ == Source::kHostsFile) return;
    // It has one code for a server that is not there, and for one that says REFUSED or SERVFAIL.
    result.error = status == ARES_ECONNREFUSED ? "the DNS servers refuse or fail the query"
                                               : ares_strerror(status);
    if (status != ARES_ENOTFOUND && status != ARES_ENODATA) result.kind = Result::Kind::kFailed;
    if (status == ARES_ETIMEOUT) result.kind = Result::Kind::kTimedOut;
    return;
  }
  int ttl = std::numeric_limits<int>::max();
  for (const ares_addrinfo_cname* alias = found->cnames; alias != nullptr; alias = alias->next) {
    ttl = std::min(ttl, alias->ttl);
  }
  for (const ares_addrinfo_node* node = found->nodes; node != nullptr; node = node->ai_next) {
    result.kind = Result::Kind::kFound;
    result.addresses.emplace_back(node->ai_addr, node->ai_addrlen);
    ttl = std::min(ttl, node->ai_ttl);
  }
  result.ttl = std::chrono::seconds(ttl);
}

void NameQuery::OnEvents(uint32_t /*events*/) {
  if (!result_) timer_.Set(loop_.now());
}

// The loop reports edges, and c-ares reads a TCP socket only once for each call.
bool NameQuery::ProcessReadySocket() {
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

void NameQuery::Process() {
  if (!result_ && ProcessReadySocket()) return timer_.Set(loop_.now());
  if (!result_) ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // Its timeouts.
  if (result_) return done_();
  timeval longest = {.tv_sec = 1};
  timeval storage;
  const timeval* wait = ares_timeout(channel_, &longest, &storage);
  timer_.Set(loop_.now() + std::chrono::seconds(wait->tv_sec) +
             std::chrono::microseconds(wait->tv_usec));
}

}  // namespace outrider::discovery
