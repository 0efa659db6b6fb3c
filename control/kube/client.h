#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "control/kube/api.h"
#include "control/kube/https_connection.h"
#include "proxy/config/address.h"

namespace outrider::kube {

// The Kubernetes API over HTTPS, with a few connections kept open.
//
// When the server asks for a pause with `Retry-After`, requests with the same method and API group
// wait until it is over. Others go on, so that a flood of token reviews cannot keep a leader from
// renewing its Lease.
class Client final : public Api {
 public:
  struct Settings {
    std::string url;  // `https://HOST[:PORT][/PREFIX]`.
    std::string ca_file;

    // Gives the bearer token, or nothing. It is called for each request, on any thread.
    std::function<absl::StatusOr<std::string>()> read_token;

    std::string server_name;  // To verify in place of the host.
    std::optional<ForwardProxy> proxy;
    tls::KeyPairFiles client_certificate;
    tls::PemSupplier pems;  // If there is one, the files above are the names of its texts.
  };

  // The host and the port of a `url`.
  static absl::StatusOr<AddressText> AddressIn(absl::string_view url);

  // Whether a call failed with 401 or 403.
  static bool IsDenial(const absl::Status& status);

  // The longest `Retry-After` that is heeded in full.
  static constexpr std::chrono::seconds kMaxPause{60};

  static absl::StatusOr<std::unique_ptr<Client>> Create(const Settings& settings);

  // Sends the request again if a kept connection turns out to be closed, and after each pause that
  // ends within its timeout.
  absl::StatusOr<Json> Call(const Request& request) override;

  absl::Status Watch(const Request& request, absl::FunctionRef<void()> on_open,
                     absl::FunctionRef<void(const Json&)> on_event) override;

  // As `Call`, for an answer that is not JSON.
  absl::StatusOr<std::string> CallForText(const Request& request);

  // A connection of its own that the server has switched to `protocol`.
  absl::StatusOr<std::unique_ptr<HttpsConnection>> Upgrade(const Request& request,
                                                           absl::string_view protocol);

 private:
  using Clock = std::chrono::steady_clock;

  Client(Settings settings, const AddressText& address,
         std::shared_ptr<tls::ClientCredentials> credentials);

  absl::Status Unreachable(const absl::Status& cause) const;
  // `fields` are further lines of its head.
  absl::StatusOr<std::string> Message(const Request& request, absl::string_view fields = "") const;
  void Pause(const Request& request, std::chrono::seconds time);
  Clock::time_point PauseEnd(const Request& request);
  absl::StatusOr<std::string> Exchange(const Request& request,
                                       HttpsConnection::BodyHandler on_body);
  absl::StatusOr<std::unique_ptr<HttpsConnection>> Dial(const Request& request);

  const Settings settings_;
  const HttpsConnection::Server server_;
  const std::shared_ptr<tls::ClientCredentials> credentials_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpsConnection>> idle_;
  std::map<std::string, Clock::time_point> pause_ends_;  // By kind of request.
};

}  // namespace outrider::kube
