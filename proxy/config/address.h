#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/config/ip.h"

namespace outrider {

// An address as people write it: `HOST:PORT`, `[IPV6]:PORT`, `:PORT` or `unix:PATH`.
struct AddressText {
  // Checks the form alone. The error names the cause, and is InvalidArgument.
  static absl::StatusOr<AddressText> Parse(std::string_view text);

  std::string host;  // Without brackets. Empty means every interface.
  uint16_t port = 0;
  std::string unix_path;
};

// Of a host without brackets.
bool IsIpAddress(std::string_view host);
// localhost and the names below it (RFC 6761 §6.3).
bool IsLocalhost(std::string_view host);

// A socket address: IPv4, IPv6 or a Unix path.
class Address {
 public:
  // Every address that `text` stands for, IPv4 first. May block on a name look-up.
  static absl::StatusOr<std::vector<Address>> Resolve(const AddressText& text);

  Address() = default;
  Address(const sockaddr* address, socklen_t size);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  int family() const { return storage_.ss_family; }

  bool IsLoopback() const;
  std::string ToString() const;

  bool operator==(const Address& other) const { return bytes() == other.bytes(); }
  std::strong_ordering operator<=>(const Address& other) const { return bytes() <=> other.bytes(); }

 private:
  std::string_view bytes() const { return {reinterpret_cast<const char*>(&storage_), size_}; }

  sockaddr_storage storage_ = {};
  socklen_t size_ = 0;
};

// One end of a connection, small enough to keep for each one.
class PeerAddress {
 public:
  using TextBuffer = std::array<char, INET6_ADDRSTRLEN>;

  PeerAddress() = default;
  explicit PeerAddress(const Address& address);
  PeerAddress(const Ip& ip, uint16_t port)
      : ip_(ip), port_(port), family_(ip.is_v4() ? AF_INET : AF_INET6) {}

  // These three are not for a Unix socket.
  const Ip& ip() const { return ip_; }
  uint16_t port() const { return port_; }
  Address ToAddress() const;

  // The IP address alone, written into `buffer`. Empty for a Unix socket.
  std::string_view Host(TextBuffer& buffer) const;
  std::string ToString() const;

  auto operator<=>(const PeerAddress&) const = default;

 private:
  Ip ip_;
  uint16_t port_ = 0;
  uint16_t family_ = AF_UNIX;
};

}  // namespace outrider
