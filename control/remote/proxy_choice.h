#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/kube/forward_proxy.h"

namespace outrider::remote {

// The values of HTTPS_PROXY and NO_PROXY.
struct ProxyEnvironment {
  // The proxy for `server`, if any, by the rules that kubectl has from Go's httpproxy package.
  absl::StatusOr<std::optional<kube::ForwardProxy>> ProxyFor(const AddressText& server) const;

  std::string https_proxy;
  std::string no_proxy;
};

}  // namespace outrider::remote
