#include "control/kube/https_connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "control/config/wording.h"
#include "proxy/http1/message_reader.h"
#include "proxy/net/socket.h"

namespace outrider::kube {
namespace {

using Event = http1::MessageReader::Event;

constexpr HeadLimits kHeadLimits = {.max_bytes = 256 << 10, .max_fields = 1000};
constexpr size_t kReadSize = 16 << 10;
constexpr int kStopCheckMilliseconds = 100;
constexpr std::chrono::seconds kConnectTimeout{5};

// Finds a server that vanished under a watch.
constexpr std::chrono::seconds kKeepAlive{5};

absl::Status SystemFailure() {
  return absl::UnavailableError(std::generic_category().message(errno));
}

// These two make one call on a non-blocking socket.
absl::Status SendSome(int fd, Chain& bytes) {
  const std::string_view first = bytes.front();
  const ssize_t sent = send(fd, first.data(), first.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return SystemFailure();
  if (sent > 0) bytes.Drop(sent);
  return absl::OkStatus();
}

absl::Status ReceiveSome(int fd, Chain& bytes, size_t limit = kReadSize) {
  absl::Status status;
  bytes.Fill(kReadSize, [&](std::span<char> room) -> size_t {
    const ssize_t count = recv(fd, room.data(), std::min(room.size(), limit), 0);
    if (count == 0) status = absl::UnavailableError("the connection was closed");
    if (count < 0 && errno != EAGAIN) status = SystemFailure();
    return std::max<ssize_t>(count, 0);
  });
  return status;
}

// RFC 9110 §10.2.3. The API server never gives a date.
std::chrono::seconds RetryAfterOf(const Head& head) {
  for (const Head::Field& field : head.fields()) {
    uint32_t seconds = 0;
    if (absl::EqualsIgnoreCase(std::string(head.View(field.name)), "retry-after") &&
        absl::SimpleAtoi(std::string(head.View(field.value)), &seconds)) {
      return std::chrono::seconds(seconds);
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpsConnection>> HttpsConnection::Dial(
    const Server& server, tls::ClientCredentials& credentials, const Patience& patience) {
  const absl::StatusOr<std::vector<Address>> addresses =
      Address::Resolve(server.proxy ? server.proxy->address : server.address);
  if (!addresses.ok()) return addresses.status();
  absl::Status status;
  for (const Address& address : *addresses) {
    Fd fd = Connect(address);
    if (!fd.valid()) {
      status = SystemFailure();
      continue;
    }
    SetKeepAlive(fd.get(), kKeepAlive);
    std::unique_ptr<HttpsConnection> connection(new HttpsConnection(
        std::move(fd), credentials.NewSession(server.name, tls::ClientCredentials::Offer::kHttp1)));
    status = connection->Open(server, patience);
    if (status.ok()) return connection;
  }
  return status;
}

HttpsConnection::HttpsConnection(Fd fd, std::unique_ptr<tls::Session> session)
    : fd_(std::move(fd)), session_(std::move(session)) {}

absl::Status HttpsConnection::Open(const Server& server, const Patience& patience) {
  deadline_ = Clock::now() + std::min(patience.timeout, kConnectTimeout);
  stop_ = patience.stop;
  if (server.proxy) {
    const absl::Status status = server.proxy->Connect(
        server.address,
        [this](absl::string_view bytes, size_t wanted) { return TalkInClear(bytes, wanted); });
    if (!status.ok()) return config::About("the proxy", status);
  }
  while (true) {
    const tls::Session::Progress progress = session_->Handshake();
    if (progress == tls::Session::Progress::kDone) return absl::OkStatus();
    if (progress == tls::Session::Progress::kFailed) return TlsFailure();
    if (absl::Status status = SendAndReceive(); !status.ok()) return status;
  }
}

absl::Status HttpsConnection::Exchange(const std::string& request, const Patience& patience,
                                       BodyHandler on_body, Response& response) {
  deadline_ = Clock::now() + patience.timeout;
  stop_ = patience.stop;
  Chain output(request);
  if (!session_->Encrypt(output, output.size())) return TlsFailure();
  http1::MessageReader reader(http1::MessageKind::kResponse);
  reader.AllowSwitch();
  Chain input;
  while (!reader.done()) {
    const Event event = reader.Next(input, /*ended=*/false, kHeadLimits);
    absl::Status status;
    if (event.type == Event::Type::kNeedsInput) {
      status = SendAndReceive();
      if (session_->Decrypt(input) == tls::Session::Progress::kFailed) return TlsFailure();
    } else if (event.type == Event::Type::kHead) {
      const HeadPtr head = reader.TakeHead();
      response.code = head->status();
      response.retry_after = RetryAfterOf(*head);
      if (response.code == 200) status = on_body(response.body);
    } else if (event.type == Event::Type::kData) {
      const size_t had = response.body.size();
      if (had + event.size > kMaxBodyBytes) return absl::UnavailableError("too long an answer");
      response.body.resize(had + event.size);
      input.Drop(input.CopyTo(std::span(response.body).subspan(had)));
      if (response.code == 200) status = on_body(response.body);
    } else if (event.type == Event::Type::kFailed) {
      return absl::UnavailableError(std::string(reader.failure().detail));
    }
    if (!status.ok()) return status;
  }
  response.reusable = reader.envelope().keep_alive && input.empty() && session_->sending().empty();
  return absl::OkStatus();
}

// A side is read only once what it last sent has left, so neither can fill our memory.
void HttpsConnection::Carry(int local, const std::stop_token& stop) {
  Chain& to_server = session_->sending();
  Chain to_local;
  bool server_has_ended = false;
  while (!stop.stop_requested() && !(server_has_ended && to_local.empty())) {
    const auto events = [](const Chain& from_it, const Chain& to_it) {
      return static_cast<short>((from_it.empty() ? POLLIN : 0) | (to_it.empty() ? 0 : POLLOUT));
    };
    std::array<pollfd, 2> ends = {
        {{.fd = local, .events = events(to_server, to_local)},
         {.fd = server_has_ended ? -1 : fd_.get(), .events = events(to_local, to_server)}}};
    poll(ends.data(), ends.size(), kStopCheckMilliseconds);
    if ((ends[0].revents & POLLOUT) != 0 && !SendSome(local, to_local).ok()) return;
    if ((ends[0].revents & ~POLLOUT) != 0) {
      Chain plain;
      if (!ReceiveSome(local, plain).ok() || !session_->Encrypt(plain, plain.size())) return;
    }
    if ((ends[1].revents & POLLOUT) != 0) server_has_ended = !SendSome(fd_.get(), to_server).ok();
    if ((ends[1].revents & ~POLLOUT) != 0) {
      server_has_ended = !ReceiveSome(fd_.get(), session_->received()).ok() ||
                         session_->Decrypt(to_local) != tls::Session::Progress::kNeedsInput;
    }
  }
}

absl::StatusOr<std::string> HttpsConnection::TalkInClear(absl::string_view bytes, size_t wanted) {
  Chain output(std::string_view(bytes.data(), bytes.size()));
  absl::Status status = SendAll(output);
  Chain input;
  while (status.ok() && input.size() < wanted) {
    status = Await(POLLIN);
    if (status.ok()) status = ReceiveSome(fd_.get(), input, wanted - input.size());
  }
  if (!status.ok()) return status;
  std::string answer(wanted, '\0');
  input.CopyTo(std::span(answer));
  return answer;
}

absl::Status HttpsConnection::TlsFailure() const {
  return absl::UnavailableError(session_->fault().text);
}

absl::Status HttpsConnection::Await(short events) const {
  pollfd entry = {.fd = fd_.get(), .events = events};
  do {
    if (stop_.stop_requested()) return absl::CancelledError("stopping");
    if (Clock::now() > deadline_) return absl::DeadlineExceededError("no answer in time");
  } while (poll(&entry, 1, kStopCheckMilliseconds) <= 0);
  return absl::OkStatus();
}

absl::Status HttpsConnection::SendAll(Chain& bytes) {
  absl::Status status;
  while (status.ok() && !bytes.empty()) {
    status = Await(POLLOUT);
    if (status.ok()) status = SendSome(fd_.get(), bytes);
  }
  return status;
}

absl::Status HttpsConnection::SendAndReceive() {
  absl::Status status = SendAll(session_->sending());
  if (status.ok()) status = Await(POLLIN);
  return status.ok() ? ReceiveSome(fd_.get(), session_->received()) : status;
}

}  // namespace outrider::kube
