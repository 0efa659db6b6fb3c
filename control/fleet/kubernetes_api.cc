#include "control/fleet/kubernetes_api.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "proxy/http1/message_reader.h"
#include "proxy/net/socket.h"
#include "proxy/tls/credentials.h"

namespace outrider::fleet {
namespace {

using Clock = std::chrono::steady_clock;
using Event = http1::MessageReader::Event;

constexpr HeadLimits kHeadLimits = {.max_bytes = 256 << 10, .max_fields = 1000};
constexpr size_t kReadSize = 16 << 10;
constexpr size_t kMaxIdleConnections = 8;
constexpr int kMaxDepth = 24;  // A page of policies has about 15 levels.
constexpr int kStopCheckMilliseconds = 100;
constexpr std::chrono::seconds kConnectTimeout{5};

// Finds a server that vanished under a watch.
constexpr std::chrono::seconds kKeepAlive{15};

absl::Status SystemFailure() {
  return absl::UnavailableError(std::generic_category().message(errno));
}

// Whatever lies deeper than kMaxDepth reads as null. The API server stores deeper nesting than
// protobuf parses, and one such policy must not make a list or a watch of all of them unreadable.
absl::Status Parse(absl::string_view text, Json& json) {
  std::string shallow;
  int depth = 0;
  bool in_string = false;
  bool escaped = false;
  for (const char c : text) {
    if (!in_string && (c == '{' || c == '[') && ++depth == kMaxDepth + 1) shallow += "null";
    if (depth <= kMaxDepth) shallow += c;
    if (!in_string && (c == '}' || c == ']')) --depth;
    if (c == '"' && !escaped) in_string = !in_string;
    escaped = c == '\\' && !escaped;
  }
  return FromJson(shallow, UnknownFields::kRefuse, json);
}

// `body` is a Kubernetes Status, unless something in between answered.
absl::Status Refusal(int code, const Json& body) {
  const std::string message = absl::StrCat("the Kubernetes API answered ", code, ": ",
                                           Dig(body, {"message"}).string_value());
  switch (code) {
    case 400:
    case 413:
    case 422:
      return absl::InvalidArgumentError(message);
    case 403:
      return absl::FailedPreconditionError(message);
    case 404:
      return absl::NotFoundError(message);
    case 409:
      return absl::AbortedError(message);
    case 410:
      return absl::OutOfRangeError(message);
    default:
      return absl::UnavailableError(message);
  }
}

}  // namespace

// Between exchanges it holds no block of any thread's pool, so it may pass to another thread.
class KubernetesApi::Connection {
 public:
  struct Response {
    int code = 0;  // Zero until the head has come.
    std::string body;
    bool reusable = false;
  };

  Connection(Fd fd, std::unique_ptr<tls::Session> session)
      : fd_(std::move(fd)), session_(std::move(session)) {}

  absl::Status Handshake(const Request& request) {
    deadline_ = Clock::now() + std::min(request.timeout, kConnectTimeout);
    stop_ = request.stop;
    while (true) {
      const tls::Session::Progress progress = session_->Handshake();
      if (progress == tls::Session::Progress::kDone) return absl::OkStatus();
      if (progress == tls::Session::Progress::kFailed) return TlsFailure();
      if (absl::Status status = SendAndReceive(); !status.ok()) return status;
    }
  }

  absl::Status Exchange(const Request& request, const std::string& head, BodyHandler on_body,
                        Response& response) {
    deadline_ = Clock::now() + request.timeout;
    stop_ = request.stop;
    Chain output(head + request.body);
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
        response.code = reader.TakeHead()->status();
        if (response.code == 200) status = on_body(response.body);
      } else if (event.type == Event::Type::kData) {
        const size_t had = response.body.size();
        if (had + event.size > kMaxResponseBytes)
          return absl::UnavailableError("too long an answer");
        response.body.resize(had + event.size);
        input.Drop(input.CopyTo(std::span(response.body).subspan(had)));
        if (response.code == 200) status = on_body(response.body);
      } else if (event.type == Event::Type::kFailed) {
        return absl::UnavailableError(std::string(reader.failure().detail));
      }
      if (!status.ok()) return status;
    }
    response.reusable =
        reader.envelope().keep_alive && input.empty() && session_->sending().empty();
    return absl::OkStatus();
  }

 private:
  absl::Status TlsFailure() const { return absl::UnavailableError(session_->fault().text); }

  absl::Status Await(short events) const {
    pollfd entry = {.fd = fd_.get(), .events = events};
    do {
      if (stop_.stop_requested()) return absl::CancelledError("stopping");
      if (Clock::now() > deadline_) return absl::DeadlineExceededError("no answer in time");
    } while (poll(&entry, 1, kStopCheckMilliseconds) <= 0);
    return absl::OkStatus();
  }

  absl::Status SendAndReceive() {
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

  const Fd fd_;
  const std::unique_ptr<tls::Session> session_;
  Clock::time_point deadline_;
  std::stop_token stop_;
};

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  absl::StatusOr<std::string> token = ReadBoundedFile(path);
  if (!token.ok()) return token;
  absl::StripAsciiWhitespace(&*token);
  if (token->empty() || !std::ranges::all_of(*token, absl::ascii_isgraph)) {
    return Invalid(path, " does not hold a token, which is one line of ASCII with no spaces");
  }
  return token;
}

const std::string& ResourceVersionOf(const Json& object) {
  return Dig(object, {"metadata", "resourceVersion"}).string_value();
}

absl::StatusOr<std::unique_ptr<KubernetesApi>> KubernetesApi::Create(const Settings& settings) {
  absl::string_view host = absl::StripSuffix(settings.url, "/");
  if (!absl::ConsumePrefix(&host, "https://")) {
    return Invalid("expected https://HOST[:PORT], not ", Quoted(settings.url));
  }
  const bool has_port = absl::StrContains(host, ':') && !absl::EndsWith(host, "]");
  const absl::StatusOr<AddressText> address =
      AddressText::Parse(absl::StrCat(host, has_port ? "" : ":443"));
  if (!address.ok()) return About(settings.url, address.status());
  if (absl::Status status = ReadToken(settings.token_file).status(); !status.ok()) return status;
  auto credentials = tls::ClientCredentials::Load({.ca = settings.ca_file});
  if (!credentials.ok()) return credentials.status();
  return std::unique_ptr<KubernetesApi>(
      new KubernetesApi(settings, *address, *std::move(credentials)));
}

KubernetesApi::KubernetesApi(Settings settings, AddressText address,
                             std::shared_ptr<tls::ClientCredentials> credentials)
    : settings_(std::move(settings)),
      address_(std::move(address)),
      credentials_(std::move(credentials)) {}

KubernetesApi::~KubernetesApi() = default;

absl::StatusOr<std::unique_ptr<KubernetesApi::Connection>> KubernetesApi::Dial(
    const Request& request) {
  {
    const std::lock_guard lock(mutex_);
    credentials_->Refresh();
  }
  const absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(address_);
  if (!addresses.ok()) return addresses.status();
  absl::Status status;
  for (const Address& address : *addresses) {
    Fd fd = Connect(address);
    if (!fd.valid()) {
      status = SystemFailure();
      continue;
    }
    SetKeepAlive(fd.get(), kKeepAlive);
    auto connection = std::make_unique<Connection>(
        std::move(fd),
        credentials_->NewSession(address_.host, tls::ClientCredentials::Offer::kHttp1));
    status = connection->Handshake(request);
    if (status.ok()) return connection;
  }
  return status;
}

absl::StatusOr<std::string> KubernetesApi::Exchange(const Request& request, BodyHandler on_body) {
  const auto unreachable = [this](const absl::Status& status) {
    return absl::UnavailableError(
        absl::StrCat("cannot call ", settings_.url, ": ", status.message()));
  };
  const absl::StatusOr<std::string> token = ReadToken(settings_.token_file);
  if (!token.ok()) return unreachable(token.status());
  const std::string head = absl::StrCat(
      request.method, " ", request.target,
      " HTTP/1.1\r\nHost: ", absl::StripSuffix(absl::StripPrefix(settings_.url, "https://"), "/"),
      "\r\nUser-Agent: outrider\r\nAccept: application/json\r\nAuthorization: Bearer ", *token,
      "\r\nContent-Type: ", request.content_type, "\r\nContent-Length: ", request.body.size(),
      "\r\n\r\n");
  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  Connection::Response response;
  absl::Status status = absl::UnavailableError("");
  if (connection) status = connection->Exchange(request, head, on_body, response);
  if (response.code == 0 && absl::IsUnavailable(status)) {
    absl::StatusOr<std::unique_ptr<Connection>> fresh = Dial(request);
    if (!fresh.ok()) return unreachable(fresh.status());
    connection = *std::move(fresh);
    status = connection->Exchange(request, head, on_body, response);
  }
  if (absl::IsOutOfRange(status)) return status;
  const std::lock_guard lock(mutex_);
  if (!status.ok()) {
    idle_.clear();  // They lead to the same server.
    return unreachable(status);
  }
  if (response.reusable && idle_.size() < kMaxIdleConnections) {
    idle_.push_back(std::move(connection));
  }
  if (response.code / 100 == 2) return std::move(response.body);
  Json body;
  Parse(response.body, body).IgnoreError();
  return Refusal(response.code, body);
}

absl::StatusOr<Json> KubernetesApi::Call(const Request& request) {
  const absl::StatusOr<std::string> body =
      Exchange(request, [](std::string&) { return absl::OkStatus(); });
  if (!body.ok()) return body.status();
  Json json;
  if (absl::Status status = Parse(*body, json); !status.ok()) {
    return About("the Kubernetes API's answer", status);
  }
  return json;
}

absl::Status KubernetesApi::Watch(const Request& request, absl::FunctionRef<void()> on_open,
                                  absl::FunctionRef<void(const Json&)> on_event) {
  const auto take_lines = [on_open, on_event](std::string& body) {
    on_open();
    for (size_t end = 0; (end = body.find('\n')) != std::string::npos; body.erase(0, end + 1)) {
      Json event;
      absl::Status status = Parse(body.substr(0, end), event);
      if (!status.ok()) return status;
      // A watch from too old a version is answered 200, and then this.
      if (Dig(event, {"type"}).string_value() == "ERROR") {
        const Json& error = Dig(event, {"object"});
        return Refusal(static_cast<int>(Dig(error, {"code"}).number_value()), error);
      }
      on_event(event);
    }
    return absl::OkStatus();
  };
  return Exchange(request, take_lines).status();
}

}  // namespace outrider::fleet
