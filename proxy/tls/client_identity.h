#pragma once

#include <openssl/x509.h>

#include <optional>
#include <string>

namespace outrider::tls {

// An X-Forwarded-Client-Cert value in Envoy's format: `Hash=…;Subject="…";URI=…;DNS=…`. It is
// printable ASCII whatever the certificate holds. Empty if OpenSSL fails.
std::optional<std::string> DescribeClient(const X509& certificate);

}  // namespace outrider::tls
