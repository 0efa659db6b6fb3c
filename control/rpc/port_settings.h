#pragma once

#include <string>

#include "proxy/config/tls_settings.h"

namespace outrider::rpc {

inline constexpr char kDefaultControlAddress[] = "127.0.0.1:7691";

// Where a gRPC server listens, and who may call it.
struct PortSettings {
  std::string address = kDefaultControlAddress;  // See AddressText.

  // For TLS, and for checking clients' certificates. The files are read again every second.
  tls::KeyPairFiles certificate;
  std::string client_ca;
};

}  // namespace outrider::rpc
