#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "control/kube/json.h"

namespace outrider::kube {

// Blocking calls to a Kubernetes API server, from any thread. `Client` makes them over HTTPS, and
// tests answer them from a script.
//
// A refusal has the server's own words. It is NotFound for 404, Aborted for 409 and OutOfRange for
// 410, and Unavailable if the server could not be reached.
class Api {
 public:
  struct Request {
    std::string method = "GET";
    std::string target;  // The path and the query.
    std::string body;
    std::string content_type = "application/json";
    std::chrono::seconds timeout{10};
    std::stop_token stop;
  };

  virtual ~Api() = default;

  // Returns the response's body. The server may get the request more than once.
  virtual absl::StatusOr<Json> Call(const Request& request) = 0;

  // Calls `on_open` once the server has accepted the watch, and perhaps again later. Passes each
  // event to `on_event`, until the server ends the watch or sends an error.
  virtual absl::Status Watch(const Request& request, absl::FunctionRef<void()> on_open,
                             absl::FunctionRef<void(const Json&)> on_event) = 0;
};

}  // namespace outrider::kube
