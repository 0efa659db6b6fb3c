#include "control/kube/client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "control/config/wording.h"
#include "control/process/sleep.h"
#include "proxy/tls/credentials.h"

namespace outrider::kube {
namespace {

constexpr size_t kMaxIdleConnections = 8;
constexpr size_t kMaxLineBytes = 500;

absl::Status Refusal(int64_t code, absl::string_view words) {
  const std::string message = absl::StrCat("the Kubernetes API answered ", code, ": ", words);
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

// Its body is a Kubernetes Status, unless something before or behind the API server answered.
absl::Status Refusal(const HttpsConnection::Response& response) {
  const absl::StatusOr<Json> body = ParseJson(response.body);
  if (body.ok()) return Refusal(response.code, TextAt(*body, {"message"}));
  const absl::string_view text = response.body;
  return Refusal(response.code,
                 text.substr(0, std::min(text.find_first_of("\r\n"), kMaxLineBytes)));
}

absl::Status KeepBody(std::string& /*body*/) { return absl::OkStatus(); }

// The method and the API group, as in `POST /apis/authentication.k8s.io`.
std::string KindOf(const Client::Request& request) {
  return request.method + " " + request.target.substr(0, request.target.find('/', sizeof "/apis/"));
}

// The authority of an https:// URL, and its path with no slash at the end.
std::pair<absl::string_view, absl::string_view> SplitUrl(absl::string_view url) {
  url = absl::StripSuffix(absl::StripPrefix(url, "https://"), "/");
  const size_t slash = std::min(url.find('/'), url.size());
  return {url.substr(0, slash), url.substr(slash)};
}

}  // namespace

absl::StatusOr<AddressText> Client::AddressIn(absl::string_view url) {
  if (!absl::StartsWith(url, "https://")) {
    return config::Invalid("expected https://HOST[:PORT], not ", config::Quoted(url));
  }
  absl::StatusOr<AddressText> address = ParseAuthority(SplitUrl(url).first, 443);
  if (!address.ok()) return config::About(url, address.status());
  return address;
}

bool Client::IsDenial(const absl::Status& status) {
  return absl::StartsWith(status.message(), Refusal(401, "").message()) ||
         absl::StartsWith(status.message(), Refusal(403, "").message());
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const Settings& settings) {
  const absl::StatusOr<AddressText> address = AddressIn(settings.url);
  if (!address.ok()) return address.status();
  if (absl::Status status = settings.read_token().status(); !status.ok()) return status;
  auto credentials = tls::ClientCredentials::Load(
      {.ca = settings.ca_file, .client_certificate = settings.client_certificate}, settings.pems);
  if (!credentials.ok()) return credentials.status();
  return std::unique_ptr<Client>(new Client(settings, *address, *std::move(credentials)));
}

Client::Client(Settings settings, const AddressText& address,
               std::shared_ptr<tls::ClientCredentials> credentials)
    : settings_(std::move(settings)),
      server_{address, settings_.server_name.empty() ? address.host : settings_.server_name,
              settings_.proxy},
      credentials_(std::move(credentials)) {}

absl::StatusOr<std::unique_ptr<HttpsConnection>> Client::Dial(const Request& request) {
  {
    const std::lock_guard lock(mutex_);
    credentials_->Refresh();
  }
  return HttpsConnection::Dial(server_, *credentials_, {request.timeout, request.stop});
}

absl::Status Client::Unreachable(const absl::Status& cause) const {
  const std::string way =
      server_.proxy ? " through " + FormatAuthority(server_.proxy->address) : "";
  return absl::UnavailableError(
      absl::StrCat("cannot call ", settings_.url, way, ": ", cause.message()));
}

absl::StatusOr<std::string> Client::Message(const Request& request,
                                            absl::string_view fields) const {
  const absl::StatusOr<std::string> token = settings_.read_token();
  if (!token.ok()) return Unreachable(token.status());
  const auto [host, prefix] = SplitUrl(settings_.url);
  return absl::StrCat(request.method, " ", prefix, request.target, " HTTP/1.1\r\nHost: ", host,
                      "\r\nUser-Agent: outrider\r\nAccept: application/json\r\n", fields,
                      token->empty() ? "" : "Authorization: Bearer " + *token + "\r\n",
                      "Content-Type: ", request.content_type,
                      "\r\nContent-Length: ", request.body.size(), "\r\n\r\n", request.body);
}

void Client::Pause(const Request& request, std::chrono::seconds time) {
  const std::lock_guard lock(mutex_);
  Clock::time_point& end = pause_ends_[KindOf(request)];
  end = std::max(end, Clock::now() + std::min(time, kMaxPause));
}

Client::Clock::time_point Client::PauseEnd(const Request& request) {
  const std::lock_guard lock(mutex_);
  return pause_ends_[KindOf(request)];
}

absl::StatusOr<std::string> Client::Exchange(const Request& request,
                                             HttpsConnection::BodyHandler on_body) {
  const Clock::duration pause = PauseEnd(request) - Clock::now();
  if (pause > request.timeout) {
    return absl::UnavailableError("the Kubernetes API is busy, and has asked for a pause");
  }
  if (pause > Clock::duration::zero() && !process::SleepFor(pause, request.stop)) {
    return absl::CancelledError("stopping");
  }
  const absl::StatusOr<std::string> message = Message(request);
  if (!message.ok()) return message.status();
  std::unique_ptr<HttpsConnection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  const HttpsConnection::Patience patience = {request.timeout, request.stop};
  HttpsConnection::Response response;
  absl::Status status = absl::UnavailableError("");
  if (connection) status = connection->Exchange(*message, patience, on_body, response);
  if (response.code == 0 && absl::IsUnavailable(status)) {
    absl::StatusOr<std::unique_ptr<HttpsConnection>> fresh = Dial(request);
    if (!fresh.ok()) return Unreachable(fresh.status());
    connection = *std::move(fresh);
    status = connection->Exchange(*message, patience, on_body, response);
  }
  if (absl::IsOutOfRange(status)) return status;
  if (response.code == 429 || response.code >= 500) Pause(request, response.retry_after);
  const std::lock_guard lock(mutex_);
  if (!status.ok()) {
    idle_.clear();  // They lead to the same server.
    return Unreachable(status);
  }
  if (response.reusable && idle_.size() < kMaxIdleConnections) {
    idle_.push_back(std::move(connection));
  }
  if (response.code / 100 == 2) return std::move(response.body);
  return Refusal(response);
}

absl::StatusOr<std::unique_ptr<HttpsConnection>> Client::Upgrade(const Request& request,
                                                                 absl::string_view protocol) {
  const absl::StatusOr<std::string> message =
      Message(request, absl::StrCat("Connection: Upgrade\r\nUpgrade: ", protocol, "\r\n"));
  if (!message.ok()) return message.status();
  absl::StatusOr<std::unique_ptr<HttpsConnection>> connection = Dial(request);
  if (!connection.ok()) return Unreachable(connection.status());
  HttpsConnection::Response response;
  const absl::Status status =
      (*connection)->Exchange(*message, {request.timeout, request.stop}, KeepBody, response);
  if (!status.ok()) return Unreachable(status);
  if (response.code != 101) return Refusal(response);
  return connection;
}

absl::StatusOr<std::string> Client::CallForText(const Request& request) {
  const Clock::time_point deadline = Clock::now() + request.timeout;
  const auto is_worth_waiting = [&] {
    const Clock::time_point end = PauseEnd(request);
    return end > Clock::now() && end < deadline;
  };
  absl::StatusOr<std::string> body;
  do {
    body = Exchange(request, KeepBody);
  } while (absl::IsUnavailable(body.status()) && is_worth_waiting());
  return body;
}

absl::StatusOr<Json> Client::Call(const Request& request) {
  const absl::StatusOr<std::string> body = CallForText(request);
  if (!body.ok()) return body.status();
  absl::StatusOr<Json> json = ParseJson(*body);
  if (!json.ok()) return config::About("the Kubernetes API's answer", json.status());
  return json;
}

absl::Status Client::Watch(const Request& request, absl::FunctionRef<void()> on_open,
                           absl::FunctionRef<void(const Json&)> on_event) {
  const auto take_lines = [&](std::string& body) {
    on_open();
    for (size_t end = 0; (end = body.find('\n')) != std::string::npos; body.erase(0, end + 1)) {
      const absl::StatusOr<Json> event = ParseJson(absl::string_view(body).substr(0, end));
      if (!event.ok()) return config::About("a watch's event", event.status());
      // A watch from too old a version is answered 200, and the 410 comes as an event.
      if (TextAt(*event, {"type"}) == "ERROR") {
        const Json& error = FieldAt(*event, {"object"});
        const int64_t pause = IntegerAt(error, {"details", "retryAfterSeconds"});
        Pause(request, std::chrono::seconds(std::max<int64_t>(pause, 0)));
        return Refusal(IntegerAt(error, {"code"}), TextAt(error, {"message"}));
      }
      on_event(*event);
    }
    return absl::OkStatus();
  };
  return Exchange(request, take_lines).status();
}

}  // namespace outrider::kube
