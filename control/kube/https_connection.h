#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proxy/config/address.h"
#include "proxy/event/fd.h"
#include "proxy/tls/credentials.h"

namespace outrider::kube {

// A blocking HTTP/1.1 client's connection over TLS. Between exchanges it holds no block of any
// thread's pool, so it may pass to another thread.
//
// libcurl is not used, since every sidecar would load it too: see docs/architecture.md.
class HttpsConnection {
 public:
  // When to give up waiting. The result is then DeadlineExceeded or Cancelled.
  struct Patience {
    std::chrono::seconds timeout;
    std::stop_token stop;
  };

  struct Response {
    int code = 0;                        // Zero until the head has come.
    std::chrono::seconds retry_after{};  // Zero unless it has that field, in seconds.
    std::string body;
    bool reusable = false;
  };

  // Is called with the body of a 200 each time more has come, and may erase what it has used.
  using BodyHandler = absl::FunctionRef<absl::Status(std::string&)>;

  static constexpr size_t kMaxBodyBytes = 128 << 20;

  // Tries each of the host's addresses in turn.
  static absl::StatusOr<std::unique_ptr<HttpsConnection>> Dial(const AddressText& server,
                                                               tls::ClientCredentials& credentials,
                                                               const Patience& patience);

  // Sends `request`, which is a whole message. A connection that breaks is Unavailable, and an
  // error from `on_body` comes back as it is.
  absl::Status Exchange(const std::string& request, const Patience& patience, BodyHandler on_body,
                        Response& response);

 private:
  using Clock = std::chrono::steady_clock;

  HttpsConnection(Fd fd, std::unique_ptr<tls::Session> session);

  absl::Status Handshake(const Patience& patience);
  absl::Status TlsFailure() const;
  absl::Status Await(short events) const;
  absl::Status SendAndReceive();

  const Fd fd_;
  const std::unique_ptr<tls::Session> session_;
  Clock::time_point deadline_;
  std::stop_token stop_;
};

}  // namespace outrider::kube
