#pragma once

#include <utility>

#include "absl/status/statusor.h"
#include "api/options.h"
#include "proxy/event/fd.h"
#include "proxy/net/address.h"

namespace outrider {

// Closing it removes a Unix socket's file.
struct ListeningSocket {
  // No host means every interface, IPv4 and IPv6. A socket file that nothing listens on is
  // replaced. A refusal is FailedPrecondition.
  static absl::StatusOr<ListeningSocket> Open(const AddressText& text);
  static absl::StatusOr<ListeningSocket> Open(const Address& address);

  ListeningSocket(Fd fd, const Address& address) : fd(std::move(fd)), address(address) {}
  ListeningSocket(ListeningSocket&&) = default;
  ListeningSocket& operator=(ListeningSocket&&) = default;
  ~ListeningSocket();

  Fd fd;
  Address address;  // As bound.
};

// Begins a non-blocking connect. On failure the result is not valid, and errno says why.
Fd Connect(const Address& address);

// Whether this machine has a route to `address`, an IP address. It sends nothing.
bool HasRouteTo(const Address& address);

// What `fd` is bound to.
Address LocalAddress(int fd);

// Sends what a write with MSG_MORE has left waiting.
void PushPending(int fd);

// Probes a peer that has been silent for `idle`; zero turns that off.
void SetKeepAlive(int fd, Duration idle);

}  // namespace outrider
