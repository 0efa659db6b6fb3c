#include "control/capture/meeting.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "control/capture/proof.h"
#include "control/process/signals.h"
#include "proxy/event/fd.h"
#include "proxy/log/log.h"

namespace outrider::capture {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollPeriod(20);

// Less than the sidecar's liveness probe allows.
constexpr std::chrono::seconds kCapturePatience(20);

// A wait that outlasts this is worth a line, and is checked less often.
constexpr std::chrono::seconds kUsualWait(2);
constexpr std::chrono::milliseconds kSlowPollPeriod(250);

constexpr timeval kAnswerPatience = {.tv_sec = 2};

// The start of the answer, or nothing.
std::string AskIfReady(uint16_t port) {
  constexpr std::string_view kRequest = "GET /readyz HTTP/1.0\r\n\r\n";
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!client.valid()) return "";
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(client.get(), SOL_SOCKET, option, &kAnswerPatience, sizeof(kAnswerPatience));
  }
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      send(client.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0) {
    return "";
  }
  std::array<char, 2048> answer;
  const ssize_t size = recv(client.get(), answer.data(), answer.size(), MSG_WAITALL);
  return size > 0 ? std::string(answer.data(), size) : "";
}

std::string ObstacleIn(const std::string& answer) {
  const size_t head_end = answer.find("\r\n\r\n");
  if (head_end == std::string::npos)
    return "it does not answer; see the log of the container outrider";
  return std::string(absl::StripAsciiWhitespace(answer.substr(head_end)));
}

}  // namespace

absl::Status AwaitCapture(const Plan& plan) {
  process::BlockServeSignals();
  const Clock::time_point deadline = Clock::now() + kCapturePatience;
  do {
    absl::Status status = ProveCapture(plan);
    if (!absl::IsNotFound(status)) return status;
    if (Clock::now() > deadline) {
      return absl::NotFoundError(
          "this pod's connections are not captured, so they would bypass the mesh. See the log of "
          "the container outrider-capture; if that succeeded, the rules were removed, and the pod "
          "must be replaced");
    }
  } while (!process::IsStop(process::WaitForSignal(kPollPeriod)));
  return absl::CancelledError("stopped before the pod was captured");
}

absl::Status AwaitSidecar(uint16_t admin_port) {
  return process::RunAsServer([admin_port] {
    const Clock::time_point late = Clock::now() + kUsualWait;
    std::string said;
    do {
      const std::string answer = AskIfReady(admin_port);
      if (answer.starts_with("HTTP/1.1 200 ")) return absl::OkStatus();
      const std::string obstacle = ObstacleIn(answer);
      if (Clock::now() > late && std::exchange(said, obstacle) != obstacle) {
        Log(Severity::kInfo, "waiting for the sidecar", {{"cause", obstacle}});
      }
    } while (
        !process::IsStop(process::WaitForSignal(said.empty() ? kPollPeriod : kSlowPollPeriod)));
    return absl::CancelledError("stopped before the sidecar was ready");
  });
}

}  // namespace outrider::capture
