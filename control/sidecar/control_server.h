#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "control/sidecar/control_api.h"
#include "proxy/config/address.h"
#include "proxy/config/tls_settings.h"

namespace outrider {

inline constexpr char kDefaultControlAddress[] = "127.0.0.1:7691";

// Where the control API listens, and who may call it.
struct ControlSettings {
  std::string address = kDefaultControlAddress;  // See AddressText.

  // All three files, for mutual TLS, or none. They are read again every second.
  tls::KeyPairFiles certificate;
  std::string client_ca;
};

// Serves a ControlApi over gRPC, with reflection and health, on threads of its own.
class ControlServer {
 public:
  // Finds out, with no thread started, whether `Start` would fail, and says why better than gRPC.
  // An address beyond loopback without mutual TLS is InvalidArgument.
  static absl::Status Check(const ControlSettings& settings);

  // `api` outlives the result.
  static absl::StatusOr<std::unique_ptr<ControlServer>> Start(const ControlSettings& settings,
                                                              ControlApi& api);

  // Gives calls in progress a moment to finish, then cancels them.
  ~ControlServer();

  // As bound.
  const std::string& address() const;

 private:
  struct Running;  // Keeps gRPC's headers out of this one.

  explicit ControlServer(std::unique_ptr<Running> running);

  const std::unique_ptr<Running> running_;
};

}  // namespace outrider
