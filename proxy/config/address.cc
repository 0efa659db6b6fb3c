#include "proxy/config/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace outrider {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr size_t kMaxUnixPath = sizeof(sockaddr_un::sun_path) - 1;
constexpr size_t kMaxHostSize = 253;

absl::StatusOr<AddressText> ParseUnix(std::string_view path) {
  if (path.starts_with("///")) path.remove_prefix(2);  // The URL spelling, as gRPC writes it.
  if (path.empty()) return absl::InvalidArgumentError("a path must follow \"unix:\"");
  if (path.size() > kMaxUnixPath || path.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("a Unix socket's path may have at most ", kMaxUnixPath, " bytes, and no NUL"));
  }
  return AddressText{.unix_path = std::string(path)};
}

bool IsHostName(std::string_view host) {
  return host.size() <= kMaxHostSize && std::ranges::all_of(host, [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
         });
}

bool IsIpv6(std::string_view host) {
  in6_addr unused;
  return inet_pton(AF_INET6, std::string(host.substr(0, host.find('%'))).c_str(), &unused) == 1;
}

Address UnixAddress(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxUnixPath);
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

}  // namespace

bool IsIpAddress(std::string_view host) {
  return inet_aton(std::string(host).c_str(), nullptr) != 0 || IsIpv6(host);
}

bool IsLocalhost(std::string_view host) {
  if (host.ends_with('.')) host.remove_suffix(1);
  host.remove_prefix(host.rfind('.') + 1);
  return absl::EqualsIgnoreCase({host.data(), host.size()}, "localhost");
}

absl::StatusOr<AddressText> AddressText::Parse(std::string_view text) {
  if (text.starts_with(kUnixPrefix)) return ParseUnix(text.substr(kUnixPrefix.size()));
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']') || text.find("://") < text.size()) {
    return absl::InvalidArgumentError("expected HOST:PORT, :PORT or unix:PATH");
  }
  AddressText result;
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), result.port);
  if (error != std::errc() || end != port.end()) {
    return absl::InvalidArgumentError("the port must be a number from 0 to 65535");
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!IsIpv6(host)) return absl::InvalidArgumentError("expected an IPv6 address in brackets");
  } else if (!IsHostName(host)) {
    return absl::InvalidArgumentError(
        "the host must be a name, an IPv4 address, or an IPv6 address in brackets");
  }
  result.host = host;
  return result;
}

absl::StatusOr<std::vector<Address>> Address::Resolve(const AddressText& text) {
  if (!text.unix_path.empty()) return std::vector{UnixAddress(text.unix_path)};
  const addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(text.host.empty() ? nullptr : text.host.c_str(),
                                std::to_string(text.port).c_str(), &hints, &first);
  if (error != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot resolve \"", text.host, "\": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* info = first; info != nullptr; info = info->ai_next) {
    addresses.emplace_back(info->ai_addr, info->ai_addrlen);
  }
  std::ranges::stable_partition(addresses, [](const Address& a) { return a.family() == AF_INET; });
  return addresses;
}

Address::Address(const sockaddr* address, socklen_t size) : size_(size) {
  std::memcpy(&storage_, address, size);
}

bool Address::IsLoopback() const {
  if (family() == AF_INET) {
    const uint32_t host = ntohl(reinterpret_cast<const sockaddr_in&>(storage_).sin_addr.s_addr);
    return host >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return family() == AF_INET6 &&
         IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(storage_).sin6_addr);
}

std::string Address::ToString() const {
  if (family() != AF_UNIX) return PeerAddress(*this).ToString();
  return std::string(kUnixPrefix) + reinterpret_cast<const sockaddr_un&>(storage_).sun_path;
}

PeerAddress::PeerAddress(const Address& address) : family_(address.family()) {
  if (family_ != AF_INET && family_ != AF_INET6) return;
  // Both families keep the port in the same place.
  *this = {Ip::Of(*address.get()),
           ntohs(reinterpret_cast<const sockaddr_in*>(address.get())->sin_port)};
}

Address PeerAddress::ToAddress() const {
  const std::string_view packed = ip_.Packed();
  if (family_ == AF_INET) {
    sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port_)};
    std::memcpy(&v4.sin_addr, packed.data(), packed.size());
    return {reinterpret_cast<const sockaddr*>(&v4), sizeof v4};
  }
  sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port_)};
  std::memcpy(&v6.sin6_addr, packed.data(), packed.size());
  return {reinterpret_cast<const sockaddr*>(&v6), sizeof v6};
}

std::string_view PeerAddress::Host(TextBuffer& buffer) const {
  if (family_ == AF_INET6) {
    return inet_ntop(AF_INET6, ip_.bytes.data(), buffer.data(), buffer.size());
  }
  if (family_ != AF_INET) return {};
  // This runs for every request, and inet_ntop goes through sprintf.
  char* end = buffer.data();
  for (size_t i = 12; i < ip_.bytes.size(); ++i) {
    end = std::to_chars(end, end + 3, ip_.bytes[i]).ptr;
    *end++ = '.';
  }
  return {buffer.data(), end - 1};
}

std::string PeerAddress::ToString() const {
  TextBuffer buffer;
  const std::string host(Host(buffer));
  if (host.empty()) return "unix";
  return family_ == AF_INET6 ? absl::StrCat("[", host, "]:", port_)
                             : absl::StrCat(host, ":", port_);
}

}  // namespace outrider
