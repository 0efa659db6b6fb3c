#include "control/capture/proof.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "control/capture/rules.h"
#include "control/config/wording.h"
#include "proxy/event/fd.h"

namespace outrider::capture {
namespace {

// Loopback answers at once, unless a packet filter drops the connection.
constexpr timeval kProofPatience = {.tv_sec = 5};

}  // namespace

absl::Status ProveCapture(const Plan& plan) {
  if (geteuid() != plan.user) {
    return config::Invalid("the sidecar runs as user ", geteuid(), ", but only user ", plan.user,
                           " is exempt from capture, so its calls would come back to it; find what "
                           "changes its runAsUser, and have that leave the container alone");
  }
  const Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (listener.valid() && client.valid() && bind(listener.get(), generic, size) == 0 &&
      listen(listener.get(), 1) == 0 && getsockname(listener.get(), generic, &size) == 0) {
    std::memcpy(&address.sin_addr, kProofAddress.Packed().data(), sizeof(address.sin_addr));
    setsockopt(client.get(), SOL_SOCKET, SO_SNDTIMEO, &kProofPatience, sizeof(kProofPatience));
    if (connect(client.get(), generic, size) == 0) return absl::OkStatus();
    if (errno == ECONNREFUSED) {
      return absl::NotFoundError(
          "this pod's connections are not captured, so they would bypass the mesh: its network was "
          "set up without the outrider-cni plugin, or the rules were removed. The pod must be "
          "replaced; if the next is the same, check the DaemonSet outrider-cni on this node");
    }
  }
  return absl::UnavailableError(
      absl::StrCat("cannot test capture over loopback: ", std::strerror(errno)));
}

}  // namespace outrider::capture
