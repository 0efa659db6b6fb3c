#include "proxy/net/acceptor.h"

#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

#include "proxy/log/log.h"

namespace outrider {
namespace {

// Each new connection gets a first read as normal work, however it behaves, so a flood of them
// lengthens a turn by this many.
constexpr int kBatchSize = 8;
constexpr Duration kRetryInterval = std::chrono::milliseconds(20);

// More than any accept queue holds, so only clients that keep coming are left behind.
constexpr int kMaxWaiting = 1 << 16;

}  // namespace

Acceptor::Acceptor(Loop& loop, ListeningSocket socket, Handler& handler)
    : loop_(loop),
      socket_(std::move(socket)),
      handler_(handler),
      retry_(loop.timers(), Callback::To<&Acceptor::AcceptBatch>(this)) {
  loop_.Schedule(task_, TaskClass::kNormal);
}

Acceptor::~Acceptor() { loop_.Unwatch(socket_.fd.get()); }

void Acceptor::AcceptWaiting() {
  for (int left = kMaxWaiting; left > 0 && AcceptOne() == Outcome::kMore;) --left;
}

void Acceptor::OnEvents(uint32_t /*events*/) {
  if (!retry_.armed()) loop_.Schedule(task_, TaskClass::kNormal);
}

void Acceptor::AcceptBatch() {
  watched_ = watched_ || loop_.Watch(socket_.fd.get(), *this);
  Outcome outcome = watched_ ? Outcome::kMore : Outcome::kBlocked;
  for (int left = kBatchSize; left > 0 && outcome == Outcome::kMore; --left) {
    outcome = handler_.HasRoom() ? AcceptOne() : Outcome::kBlocked;
  }
  if (outcome == Outcome::kMore) loop_.Schedule(task_, TaskClass::kBulk);
  if (outcome == Outcome::kBlocked) retry_.Set(loop_.now() + kRetryInterval);
}

Acceptor::Outcome Acceptor::AcceptOne() {
  sockaddr_storage peer;
  socklen_t size = sizeof peer;
  auto* generic = reinterpret_cast<sockaddr*>(&peer);
  Fd fd(accept4(socket_.fd.get(), generic, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (fd.valid()) {
    handler_.OnAccept(std::move(fd), PeerAddress(Address(generic, size)));
    return Outcome::kMore;
  }
  if (errno == EAGAIN) return Outcome::kEmpty;
  if (errno == ECONNABORTED) return Outcome::kMore;
  const std::string cause = std::generic_category().message(errno);
  LogThrottled(Severity::kWarning, "cannot accept connections for now",
               {{"address", socket_.address.ToString()}, {"error", cause}});
  return Outcome::kBlocked;
}

}  // namespace outrider
