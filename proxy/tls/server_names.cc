#include "proxy/tls/server_names.h"

#include <algorithm>

#include "proxy/config/peer_names.h"

namespace outrider::tls {

bool IsExpectedServer(X509& leaf, const std::vector<std::string>& allowed,
                      const std::string& host) {
  if (IsSpiffeId(host)) return AlternativeNames(leaf, GEN_URI) == std::vector{host};
  if (allowed.empty()) {
    constexpr int kNotAnAddress = -2;
    const int by_address = X509_check_ip_asc(&leaf, host.c_str(), 0);
    if (by_address != kNotAnAddress) return by_address == 1;
    return X509_check_host(&leaf, host.data(), host.size(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                           nullptr) == 1;
  }
  return std::ranges::any_of(AlternativeNames(leaf, GEN_URI),
                             [&](const std::string& uri) { return AllowsUri(allowed, uri); }) ||
         std::ranges::any_of(AlternativeNames(leaf, GEN_DNS),
                             [&](const std::string& name) { return AllowsDnsName(allowed, name); });
}

}  // namespace outrider::tls
