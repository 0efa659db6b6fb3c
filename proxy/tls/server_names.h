#pragma once

#include <string>
#include <vector>

#include "proxy/tls/openssl.h"

namespace outrider::tls {

// Whether a server's certificate has one of the `allowed` names (see peer_names.h) or, if there are
// none, is for `host`: a DNS name or an IP address.
bool IsExpectedServer(X509& leaf, const std::vector<std::string>& allowed, const std::string& host);

// `host` may also be one of these, which must then be the leaf's only URI.
inline bool IsSpiffeId(const std::string& name) { return name.starts_with("spiffe://"); }

}  // namespace outrider::tls
