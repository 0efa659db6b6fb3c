#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "control/kube/https_connection.h"
#include "proxy/event/fd.h"

namespace outrider::remote {

// A local socket, each of whose connections is carried through a tunnel of its own. gRPC can run
// TLS only over what it has dialled itself. The socket has no file, and serves only this process.
class SocketCarrier {
 public:
  using OpenTunnel =
      std::function<absl::StatusOr<std::unique_ptr<kube::HttpsConnection>>(const std::stop_token&)>;

  static absl::StatusOr<std::unique_ptr<SocketCarrier>> Start(OpenTunnel open_tunnel);
  ~SocketCarrier();

  // In the abstract namespace, without its leading zero byte.
  const std::string& socket_name() const { return socket_name_; }

  // Why the newest tunnel could not be opened, or OK. Any thread may call.
  absl::Status failure();

 private:
  SocketCarrier(Fd listener, std::string socket_name, OpenTunnel open_tunnel);

  void Accept(const std::stop_token& stop);
  void Carry(Fd local, const std::stop_token& stop);

  const Fd listener_;
  const std::string socket_name_;
  const OpenTunnel open_tunnel_;
  std::mutex mutex_;
  absl::Status failure_;
  std::jthread thread_;
};

}  // namespace outrider::remote
