#include "control/kube/client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "control/process/sleep.h"
#include "proxy/tls/credentials.h"

namespace outrider::fleet {
namespace {

constexpr size_t kMaxIdleConnections = 8;
constexpr int kMaxDepth = 24;  // A page of policies has about 15 levels.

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

// The method and the API group, as in `POST /apis/authentication.k8s.io`.
std::string KindOf(const KubernetesApi::Request& request) {
  return request.method + " " + request.target.substr(0, request.target.find('/', sizeof "/apis/"));
}

}  // namespace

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

absl::StatusOr<std::unique_ptr<HttpsConnection>> KubernetesApi::Dial(const Request& request) {
  {
    const std::lock_guard lock(mutex_);
    credentials_->Refresh();
  }
  return HttpsConnection::Dial(address_, *credentials_, {request.timeout, request.stop});
}

void KubernetesApi::Pause(const Request& request, std::chrono::seconds time) {
  const std::lock_guard lock(mutex_);
  Clock::time_point& end = pause_ends_[KindOf(request)];
  end = std::max(end, Clock::now() + std::min(time, kMaxPause));
}

KubernetesApi::Clock::time_point KubernetesApi::PauseEnd(const Request& request) {
  const std::lock_guard lock(mutex_);
  return pause_ends_[KindOf(request)];
}

absl::StatusOr<std::string> KubernetesApi::Exchange(const Request& request,
                                                    HttpsConnection::BodyHandler on_body) {
  const auto unreachable = [this](const absl::Status& status) {
    return absl::UnavailableError(
        absl::StrCat("cannot call ", settings_.url, ": ", status.message()));
  };
  const Clock::duration pause = PauseEnd(request) - Clock::now();
  if (pause > request.timeout) {
    return absl::UnavailableError("the Kubernetes API is busy, and has asked for a pause");
  }
  if (pause > Clock::duration::zero() && !SleepFor(pause, request.stop)) {
    return absl::CancelledError("stopping");
  }
  const absl::StatusOr<std::string> token = ReadToken(settings_.token_file);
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
  Json body;
  Parse(response.body, body).IgnoreError();
  return Refusal(response.code, body);
}

absl::StatusOr<Json> KubernetesApi::Call(const Request& request) {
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
  Json json;
  if (absl::Status status = Parse(*body, json); !status.ok()) {
    return About("the Kubernetes API's answer", status);
  }
  return json;
}

absl::Status KubernetesApi::Watch(const Request& request, absl::FunctionRef<void()> on_open,
                                  absl::FunctionRef<void(const Json&)> on_event) {
  const auto take_lines = [&](std::string& body) {
    on_open();
    for (size_t end = 0; (end = body.find('\n')) != std::string::npos; body.erase(0, end + 1)) {
      Json event;
      absl::Status status = Parse(body.substr(0, end), event);
      if (!status.ok()) return status;
      // A watch from too old a version is answered 200, and then this.
      if (Dig(event, {"type"}).string_value() == "ERROR") {
        const Json& error = Dig(event, {"object"});
        const double pause = Dig(error, {"details", "retryAfterSeconds"}).number_value();
        Pause(request, std::chrono::seconds(static_cast<int64_t>(std::clamp(pause, 0.0, 1e6))));
        return Refusal(static_cast<int>(Dig(error, {"code"}).number_value()), error);
      }
      on_event(event);
    }
    return absl::OkStatus();
  };
  return Exchange(request, take_lines).status();
}

}  // namespace outrider::fleet
