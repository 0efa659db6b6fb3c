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

// `body` is a Kubernetes Status, unless something in between answered.
absl::Status Refusal(int64_t code, const Json& body) {
  const std::string message =
      absl::StrCat("the Kubernetes API answered ", code, ": ", TextAt(body, {"message"}));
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

// The method and the API group, as in `POST /apis/authentication.k8s.io`.
std::string KindOf(const Client::Request& request) {
  return request.method + " " + request.target.substr(0, request.target.find('/', sizeof "/apis/"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const Settings& settings) {
  absl::string_view host = absl::StripSuffix(settings.url, "/");
  if (!absl::ConsumePrefix(&host, "https://")) {
    return config::Invalid("expected https://HOST[:PORT], not ", config::Quoted(settings.url));
  }
  const bool has_port = absl::StrContains(host, ':') && !absl::EndsWith(host, "]");
  const absl::StatusOr<AddressText> address =
      AddressText::Parse(absl::StrCat(host, has_port ? "" : ":443"));
  if (!address.ok()) return config::About(settings.url, address.status());
  if (absl::Status status = settings.read_token().status(); !status.ok()) return status;
  auto credentials = tls::ClientCredentials::Load({.ca = settings.ca_file});
  if (!credentials.ok()) return credentials.status();
  return std::unique_ptr<Client>(new Client(settings, *address, *std::move(credentials)));
}

Client::Client(Settings settings, AddressText address,
               std::shared_ptr<tls::ClientCredentials> credentials)
    : settings_(std::move(settings)),
      address_(std::move(address)),
      credentials_(std::move(credentials)) {}

absl::StatusOr<std::unique_ptr<HttpsConnection>> Client::Dial(const Request& request) {
  {
    const std::lock_guard lock(mutex_);
    credentials_->Refresh();
  }
  return HttpsConnection::Dial(address_, *credentials_, {request.timeout, request.stop});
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
  const auto unreachable = [this](const absl::Status& status) {
    return absl::UnavailableError(
        absl::StrCat("cannot call ", settings_.url, ": ", status.message()));
  };
  const Clock::duration pause = PauseEnd(request) - Clock::now();
  if (pause > request.timeout) {
    return absl::UnavailableError("the Kubernetes API is busy, and has asked for a pause");
  }
  if (pause > Clock::duration::zero() && !process::SleepFor(pause, request.stop)) {
    return absl::CancelledError("stopping");
  }
  const absl::StatusOr<std::string> token = settings_.read_token();
  if (!token.ok()) return unreachable(token.status());
  const std::string message = absl::StrCat(
      request.method, " ", request.target,
      " HTTP/1.1\r\nHost: ", absl::StripSuffix(absl::StripPrefix(settings_.url, "https://"), "/"),
      "\r\nUser-Agent: outrider\r\nAccept: application/json\r\nAuthorization: Bearer ", *token,
      "\r\nContent-Type: ", request.content_type, "\r\nContent-Length: ", request.body.size(),
      "\r\n\r\n", request.body);
  std::unique_ptr<HttpsConnection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  const HttpsConnection::Patience patience = {request.timeout, request.stop};
  HttpsConnection::Response response;
  absl::Status status = absl::UnavailableError("");
  if (connection) status = connection->Exchange(message, patience, on_body, response);
  if (response.code == 0 && absl::IsUnavailable(status)) {
    absl::StatusOr<std::unique_ptr<HttpsConnection>> fresh = Dial(request);
    if (!fresh.ok()) return unreachable(fresh.status());
    connection = *std::move(fresh);
    status = connection->Exchange(message, patience, on_body, response);
  }
  if (absl::IsOutOfRange(status)) return status;
  if (response.code == 429 || response.code >= 500) Pause(request, response.retry_after);
  const std::lock_guard lock(mutex_);
  if (!status.ok()) {
    idle_.clear();  // They lead to the same server.
    return unreachable(status);
  }
  if (response.reusable && idle_.size() < kMaxIdleConnections) {
    idle_.push_back(std::move(connection));
  }
  if (response.code / 100 == 2) return std::move(response.body);
  return Refusal(response.code, ParseJson(response.body).value_or(Json()));
}

absl::StatusOr<Json> Client::Call(const Request& request) {
  const Clock::time_point deadline = Clock::now() + request.timeout;
  const auto is_worth_waiting = [&] {
    const Clock::time_point end = PauseEnd(request);
    return end > Clock::now() && end < deadline;
  };
  absl::StatusOr<std::string> body;
  do {
    body = Exchange(request, [](std::string&) { return absl::OkStatus(); });
  } while (absl::IsUnavailable(body.status()) && is_worth_waiting());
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
        return Refusal(IntegerAt(error, {"code"}), error);
      }
      on_event(*event);
    }
    return absl::OkStatus();
  };
  return Exchange(request, take_lines).status();
}

}  // namespace outrider::kube
