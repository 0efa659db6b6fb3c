// IP addresses and networks of both families.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outrider {

// An IPv4 address is kept in its mapped form (RFC 4291 §2.5.5.2), so each has one spelling.
struct Ip {
  static constexpr int kMappedPrefixBits = 96;

  static constexpr Ip V4(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d}};
  }
  // `address` is of either family.
  static Ip Of(const sockaddr& address);
  // Without brackets or a zone.
  static std::optional<Ip> Parse(std::string_view text);
  // The inverse of `Packed`.
  static std::optional<Ip> Unpack(std::string_view packed);

  bool is_v4() const;
  // Four bytes or sixteen, in network order.
  std::string_view Packed() const;
  std::string ToString() const;

  auto operator<=>(const Ip&) const = default;

  std::array<uint8_t, 16> bytes = {};
};

struct Network {
  // `10.0.0.0/8`, `fd00::/8`, or one address. Bits beyond the prefix are cleared.
  static std::optional<Network> Parse(std::string_view text);
  // The one with so many leading bits of `ip`, counted as in its own family.
  static Network Around(const Ip& ip, int prefix_length);

  // An IPv6 network holds no IPv4 address.
  bool Contains(const Ip& ip) const;
  int prefix_length() const { return base.is_v4() ? bits - Ip::kMappedPrefixBits : bits; }
  std::string ToString() const;

  auto operator<=>(const Network&) const = default;

  Ip base;
  int bits = 128;  // Of all sixteen bytes.
};

}  // namespace outrider
