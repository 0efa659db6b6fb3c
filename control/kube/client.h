#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "control/config/fleet/message_json.h"
#include "control/kube/https_connection.h"
#include "proxy/config/address.h"

namespace outrider::fleet {

// The token in a file, read afresh because the kubelet replaces it.
absl::StatusOr<std::string> ReadToken(const std::string& path);

// An object's or a list's `resourceVersion`; empty if it has none.
const std::string& ResourceVersionOf(const Json& object);

// Blocking calls to a Kubernetes API server, from any thread. A refusal has the server's own words,
// and is NotFound for 404, Aborted for 409 and OutOfRange for 410.
//
// When the server asks for a pause, no request of the same kind is sent until that is over. Other
// kinds go on, so that a flood of tokens to review cannot cost the leader its Lease.
class KubernetesApi {
 public:
  struct Settings {
    std::string url;  // `https://HOST[:PORT]`.
    std::string ca_file;
    std::string token_file;
  };

  struct Request {
    std::string method = "GET";
    std::string target;
    std::string body;
    std::string content_type = "application/json";
    std::chrono::seconds timeout{10};
    std::stop_token stop;
  };

  // The longest `Retry-After` that is heeded in full.
  static constexpr std::chrono::seconds kMaxPause{60};

  static absl::StatusOr<std::unique_ptr<KubernetesApi>> Create(const Settings& settings);

  // It may be sent twice, if a kept connection turns out to be closed. It is sent again after each
  // pause that ends within its timeout.
  absl::StatusOr<Json> Call(const Request& request);

  // Calls `on_open` while the server agrees to the watch, and passes on each event, until the
  // server ends the watch or sends an error.
  absl::Status Watch(const Request& request, absl::FunctionRef<void()> on_open,
                     absl::FunctionRef<void(const Json&)> on_event);

 private:
  using Clock = std::chrono::steady_clock;

  KubernetesApi(Settings settings, AddressText address,
                std::shared_ptr<tls::ClientCredentials> credentials);

  void Pause(const Request& request, std::chrono::seconds time);
  Clock::time_point PauseEnd(const Request& request);
  absl::StatusOr<std::string> Exchange(const Request& request,
                                       HttpsConnection::BodyHandler on_body);
  absl::StatusOr<std::unique_ptr<HttpsConnection>> Dial(const Request& request);

  const Settings settings_;
  const AddressText address_;
  const std::shared_ptr<tls::ClientCredentials> credentials_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpsConnection>> idle_;
  std::map<std::string, Clock::time_point> pause_ends_;  // By kind of request.
};

}  // namespace outrider::fleet
