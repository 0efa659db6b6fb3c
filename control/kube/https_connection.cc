#include "control/kube/https_connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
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
    const AddressText& server, tls::ClientCredentials& credentials, const Patience& patience) {
  const absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(server);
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
        std::move(fd), credentials.NewSession(server.host, tls::ClientCredentials::Offer::kHttp1)));
    status = connection->Handshake(patience);
    if (status.ok()) return connection;
  }
  return status;
}

HttpsConnection::HttpsConnection(Fd fd, std::unique_ptr<tls::Session> session)
    : fd_(std::move(fd)), session_(std::move(session)) {}

absl::Status HttpsConnection::Handshake(const Patience& patience) {
  deadline_ = Clock::now() + std::min(patience.timeout, kConnectTimeout);
  stop_ = patience.stop;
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

absl::Status HttpsConnection::SendAndReceive() {
  for (Chain& sending = session_->sending(); !sending.empty();) {
    if (absl::Status status = Await(POLLOUT); !status.ok()) return status;
    const std::string_view bytes = sending.front();
    const ssize_t sent = send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return SystemFailure();
    if (sent > 0) sending.Drop(sent);
  }
  absl::Status status = Await(POLLIN);
  if (!status.ok()) return status;
  session_->received().Fill(kReadSize, [&](std::span<char> room) -> size_t {
    const ssize_t count = recv(fd_.get(), room.data(), room.size(), 0);
    if (count == 0) status = absl::UnavailableError("the connection was closed");
    if (count < 0 && errno != EAGAIN) status = SystemFailure();
    return std::max<ssize_t>(count, 0);
  });
  return status;
}

}  // namespace outrider::kube
