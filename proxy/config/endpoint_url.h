#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "proxy/config/address.h"

namespace outrider {

// Where an application listens and what it speaks: `http://HOST[:PORT]`, `h2c://HOST[:PORT]`,
// `https://HOST[:PORT]`, `tcp://HOST:PORT` or `unix:PATH`.
struct EndpointUrl {
  enum class Scheme : uint8_t { kHttp, kH2c, kHttps, kTcp };

  // Checks the form alone. The error names the cause, and is InvalidArgument.
  static absl::StatusOr<EndpointUrl> Parse(std::string_view url);

  Scheme scheme = Scheme::kHttp;
  AddressText address;
  std::string authority;  // The Host of a request that came without one.
};

}  // namespace outrider
