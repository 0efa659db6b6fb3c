#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proxy/config/address.h"

namespace outrider::kube {

// A proxy that opens TCP connections for its clients. It does no I/O of its own.
struct ForwardProxy {
  enum class Protocol : uint8_t { kHttp, kSocks5 };

  // Sends some bytes, and then returns exactly so many.
  using Talk = absl::FunctionRef<absl::StatusOr<std::string>(absl::string_view, size_t)>;

  // `http://` or `socks5://`, and then `[USER:PASSWORD@]HOST[:PORT]`. With no scheme it is the
  // first. An error never holds the password.
  static absl::StatusOr<ForwardProxy> Parse(absl::string_view url);

  // Has the proxy join a new connection to `server`, whose name the proxy looks up.
  absl::Status Connect(const AddressText& server, Talk talk) const;

  Protocol protocol = Protocol::kHttp;
  AddressText address;
  std::string user;
  std::string password;
};

// Reads the `HOST[:PORT]` of a URL.
absl::StatusOr<AddressText> ParseAuthority(absl::string_view text, uint16_t default_port);

// The inverse, which always has the port.
std::string FormatAuthority(const AddressText& address);

}  // namespace outrider::kube
