// Where a probe goes, and where the kubelet lets a redirect take it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/config/ip.h"

namespace outrider::server {

// A URL whose host is the pod's address.
struct ProbeUrl {
  // `path` is as declared, so it may lack its slash, have blanks, or be a whole URL.
  static ProbeUrl Of(bool tls, uint16_t port, std::string_view path);

  // Where `location` leads from here (RFC 3986 §5.2). Nothing if that is not to `pod` by HTTP.
  std::optional<ProbeUrl> Follow(std::string_view location, const Ip& pod) const;

  bool operator==(const ProbeUrl&) const = default;

  bool tls = false;
  uint16_t port = 0;
  std::string target;
  bool keeps_host = true;  // Whether a declared Host field holds: until a redirect names a host.
};

}  // namespace outrider::server
