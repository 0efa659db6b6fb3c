#include "control/rpc/grpc_port.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <utility>

#include "proxy/admin/crowd.h"
#include "proxy/log/log.h"

namespace outrider::rpc {
namespace {

constexpr Duration kReviewPeriod = std::chrono::milliseconds(100);

// A stranger has this long to show its right before it must give way, and newcomers wait in the
// kernel's queue meanwhile. A host that is over its share gets less, so that the queue keeps
// moving.
constexpr Duration kStrangerGrace = std::chrono::seconds(2);
constexpr Duration kCrowderGrace = std::chrono::milliseconds(250);

// Zero if `fd` is no socket.
ino_t SocketInode(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

uint64_t BytesReceived(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

}  // namespace

bool GrpcPort::Stranger::IsAt(int descriptor) const { return SocketInode(descriptor) == inode; }

void GrpcPort::Open(std::unique_ptr<Loop> loop, ListeningSocket socket, HandOver hand_over) {
  loop_ = std::move(loop);
  hand_over_ = std::move(hand_over);
  listening_fd_ = socket.fd.get();
  slot_ = Fd(fcntl(listening_fd_, F_DUPFD_CLOEXEC, 0));
  std::promise<void> promise;
  const std::future<void> accepting = promise.get_future();
  loop_->Post([promise = std::move(promise)]() mutable { promise.set_value(); });
  thread_ = std::thread(&GrpcPort::Run, this, std::move(socket));
  // The reserve of descriptors is taken by then.
  accepting.wait();
}

void GrpcPort::Close() {
  if (!thread_.joinable()) return;
  loop_->Post([this] { loop_->Stop(); });
  thread_.join();
  slot_.Close();
}

void GrpcPort::Run(ListeningSocket socket) {
  pthread_setname_np(pthread_self(), "grpc-accept");
  Timer review(loop_->timers(), Callback::To<&GrpcPort::Review>(this));
  review_ = &review;
  TunnelDoor door(*loop_, [this](Fd fd) { Admit(std::move(fd)); });
  door_ = &door;
  const Acceptor acceptor(*loop_, std::move(socket), *this, Acceptor::Reserve::kKept);
  loop_->Run();
  review_ = nullptr;
  door_ = nullptr;
}

void GrpcPort::Vouch(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(strangers_, [&](const Stranger& stranger) { return stranger.peer == peer; });
}

bool GrpcPort::HasRoom() {
  const std::lock_guard lock(mutex_);
  if (strangers_.size() >= max_strangers_) ForgetClosed();
  if (strangers_.size() < max_strangers_) return true;
  pollfd waiting = {.fd = listening_fd_, .events = POLLIN};
  return poll(&waiting, 1, 0) == 1 && EvictOne();
}

void GrpcPort::OnAccept(Fd fd, const PeerAddress& peer) {
  // The mode of a Unix socket's file has already kept strangers out.
  if (std::string host = admin::Crowd::HostOf(peer); !host.empty()) {
    const std::lock_guard lock(mutex_);
    strangers_.push_back(
        {fd.get(), SocketInode(fd.get()), peer.ToString(), std::move(host), loop_->now()});
    if (!review_->armed()) review_->Set(loop_->now() + kReviewPeriod);
  }
  takes_tunnels_ ? door_->Add(std::move(fd)) : Admit(std::move(fd));
}

void GrpcPort::Admit(Fd fd) {
  hand_over_(fd.get());
  std::construct_at(&fd);  // Forgets the descriptor, and does not close it.
}

void GrpcPort::OnOutOfDescriptors() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  EvictOne();
}

void GrpcPort::Review() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  std::multimap<uint64_t, Strangers::iterator, std::greater<>> by_bytes;
  uint64_t total = 0;
  for (auto stranger = strangers_.begin(); stranger != strangers_.end(); ++stranger) {
    total += by_bytes.emplace(BytesReceived(stranger->fd), stranger)->first;
  }
  for (const auto& [bytes, stranger] : by_bytes) {
    if (total <= kMaxStrangerBytes) break;
    total -= bytes;
    Evict(stranger, "it has sent too much");
  }
  if (!strangers_.empty()) review_->Set(loop_->now() + kReviewPeriod);
}

void GrpcPort::ForgetClosed() {
  std::erase_if(strangers_, [](const Stranger& stranger) { return !stranger.IsAt(stranger.fd); });
}

// Closes the oldest connection of the host that is furthest over its share, if that connection has
// had its time to authenticate.
bool GrpcPort::EvictOne() {
  admin::Crowd crowd;
  for (const Stranger& stranger : strangers_) crowd.Add(stranger.host);
  const auto excess = [&crowd](const Stranger& stranger) { return crowd.Excess(stranger.host); };
  const auto victim = std::ranges::max_element(strangers_, {}, excess);
  if (victim == strangers_.end() ||
      loop_->now() - victim->since < (excess(*victim) > 0 ? kCrowderGrace : kStrangerGrace)) {
    return false;
  }
  Evict(victim, "others are waiting");
  return true;
}

// gRPC sees the connection end, and closes it. It may be doing so already, and the number may then
// go to another socket, but a duplicate stays what it is found to be.
void GrpcPort::Evict(Strangers::iterator stranger, const char* cause) {
  if (dup3(stranger->fd, slot_.get(), O_CLOEXEC) >= 0) {
    if (stranger->IsAt(slot_.get())) shutdown(slot_.get(), SHUT_RDWR);
    dup3(listening_fd_, slot_.get(), O_CLOEXEC);
  }
  LogThrottled(Severity::kWarning, "closed a connection that had made no permitted call",
               {{"peer", stranger->peer}, {"cause", cause}});
  strangers_.erase(stranger);
}

}  // namespace outrider::rpc
