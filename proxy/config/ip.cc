#include "proxy/config/ip.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace outrider {
namespace {

constexpr size_t kV4Size = 4;
constexpr size_t kMappedPrefixSize = Ip::kMappedPrefixBits / 8;

Ip LeadingBits(Ip ip, int bits) {
  for (uint8_t& byte : ip.bytes) {
    byte &= static_cast<uint8_t>(0xff00 >> std::clamp(bits, 0, 8));
    bits -= 8;
  }
  return ip;
}

}  // namespace

Ip Ip::Of(const sockaddr& address) {
  Ip ip = V4(0, 0, 0, 0);
  if (address.sa_family == AF_INET) {
    std::memcpy(&ip.bytes[kMappedPrefixSize],
                &reinterpret_cast<const sockaddr_in&>(address).sin_addr, kV4Size);
  } else {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr,
                ip.bytes.size());
  }
  return ip;
}

std::optional<Ip> Ip::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  Ip ip = V4(0, 0, 0, 0);
  if (inet_pton(AF_INET, terminated.c_str(), &ip.bytes[kMappedPrefixSize]) == 1) return ip;
  if (inet_pton(AF_INET6, terminated.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

std::optional<Ip> Ip::Unpack(std::string_view packed) {
  Ip ip = V4(0, 0, 0, 0);
  if (packed.size() != kV4Size && packed.size() != ip.bytes.size()) return std::nullopt;
  std::memcpy(ip.bytes.data() + ip.bytes.size() - packed.size(), packed.data(), packed.size());
  return ip;
}

bool Ip::is_v4() const {
  return std::memcmp(bytes.data(), V4(0, 0, 0, 0).bytes.data(), kMappedPrefixSize) == 0;
}

std::string_view Ip::Packed() const {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return is_v4() ? all.substr(kMappedPrefixSize) : all;
}

std::string Ip::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text;
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, Packed().data(), text.data(), text.size());
}

std::optional<Network> Network::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Ip> ip = Ip::Parse(text.substr(0, slash));
  if (!ip) return std::nullopt;
  if (slash == std::string_view::npos) return Network{*ip};
  const std::string_view digits = text.substr(slash + 1);
  uint8_t length = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), length);
  if (error != std::errc() || end != digits.end() || length > ip->Packed().size() * 8) {
    return std::nullopt;
  }
  return Around(*ip, length);
}

Network Network::Around(const Ip& ip, int prefix_length) {
  const int bits = prefix_length + (ip.is_v4() ? Ip::kMappedPrefixBits : 0);
  return {LeadingBits(ip, bits), bits};
}

bool Network::Contains(const Ip& ip) const {
  return ip.is_v4() == base.is_v4() && LeadingBits(ip, bits) == LeadingBits(base, bits);
}

std::string Network::ToString() const {
  return base.ToString() + "/" + std::to_string(prefix_length());
}

}  // namespace outrider
