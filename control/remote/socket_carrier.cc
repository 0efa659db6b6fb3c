#include "control/remote/socket_carrier.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <future>
#include <list>
#include <system_error>
#include <utility>

namespace outrider::remote {
namespace {

bool IsFromThisProcess(const Fd& connection) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.pid == getpid();
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketCarrier>> SocketCarrier::Start(OpenTunnel open_tunnel) {
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  // Bound to no name, it is given an abstract one of five hexadecimal digits (unix(7)).
  if (!listener.valid() || bind(listener.get(), generic, sizeof address.sun_family) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 || getsockname(listener.get(), generic, &size) != 0) {
    return absl::UnavailableError("cannot open a local socket: " +
                                  std::generic_category().message(errno));
  }
  std::string name(&address.sun_path[1], size - offsetof(sockaddr_un, sun_path) - 1);
  return std::unique_ptr<SocketCarrier>(
      new SocketCarrier(std::move(listener), std::move(name), std::move(open_tunnel)));
}

SocketCarrier::SocketCarrier(Fd listener, std::string socket_name, OpenTunnel open_tunnel)
    : listener_(std::move(listener)),
      socket_name_(std::move(socket_name)),
      open_tunnel_(std::move(open_tunnel)),
      thread_([this](const std::stop_token& stop) { Accept(stop); }) {}

// This ends `Accept`, and the thread's destructor then stops the tunnels.
SocketCarrier::~SocketCarrier() { shutdown(listener_.get(), SHUT_RDWR); }

absl::Status SocketCarrier::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void SocketCarrier::Accept(const std::stop_token& stop) {
  std::list<std::future<void>> tunnels;
  while (true) {
    Fd local(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!local.valid() && errno != EINTR && errno != ECONNABORTED) return;
    if (!IsFromThisProcess(local)) continue;
    tunnels.remove_if([](const std::future<void>& tunnel) {
      return tunnel.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    tunnels.push_back(
        std::async(std::launch::async, &SocketCarrier::Carry, this, std::move(local), stop));
  }
}

void SocketCarrier::Carry(Fd local, const std::stop_token& stop) {
  const auto note = [this](const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    failure_ = status;
  };
  // gRPC may give up first.
  note(absl::UnavailableError(
      "the API server has not reached the controller in time; does a firewall or a NetworkPolicy "
      "keep it from the pods' port 7692?"));
  const absl::StatusOr<std::unique_ptr<kube::HttpsConnection>> tunnel = open_tunnel_(stop);
  note(tunnel.status());
  if (tunnel.ok()) (*tunnel)->Carry(local.get(), stop);
}

}  // namespace outrider::remote
