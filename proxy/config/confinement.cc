#include "proxy/config/confinement.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>

#include "absl/strings/str_cat.h"

namespace outrider {
namespace {

// A connection to an unspecified address goes to loopback.
constexpr auto kOwnEverywhere = std::to_array<Network>({
    {Ip::V4(127, 0, 0, 0), Ip::kMappedPrefixBits + 8},
    {Ip::V4(0, 0, 0, 0), Ip::kMappedPrefixBits + 8},
    {{}, 127},  // :: and ::1.
});

constexpr auto kLinkLocal = std::to_array<Network>({
    {Ip::V4(169, 254, 0, 0), Ip::kMappedPrefixBits + 16},
    {{{0xfe, 0x80}}, 10},
    {{{0xfd, 0x00, 0x0e, 0xc2}}, 32},  // It stands in for link-local addresses on EC2.
});

absl::StatusOr<std::vector<Network>> OwnNetworks() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return absl::ErrnoToStatus(errno, "cannot list local addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Network> networks(kOwnEverywhere.begin(), kOwnEverywhere.end());
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    Network& network = networks.emplace_back(Network{Ip::Of(*each->ifa_addr)});
    // Linux takes the whole IPv4 subnet of a loopback interface for its own.
    if (family == AF_INET && (each->ifa_flags & IFF_LOOPBACK) != 0) {
      const auto* mask = reinterpret_cast<const sockaddr_in*>(each->ifa_netmask);
      network.bits = Ip::kMappedPrefixBits + std::popcount(mask->sin_addr.s_addr);
    }
  }
  return networks;
}

}  // namespace

void Confinement::Grant(const std::string& host) {
  if (host.empty()) {
    own_addresses_ = true;
  } else if (IsLocalhost(host)) {
    Grant("127.0.0.1");
    Grant("::1");
  } else if (IsIpAddress(host)) {
    const absl::StatusOr<std::vector<Address>> parsed = Address::Resolve({.host = host});
    if (parsed.ok()) hosts_.insert(Ip::Of(*parsed->front().get()));
  }
}

absl::Status Confinement::Filter(std::vector<Address>& addresses) const {
  if (addresses.empty()) return absl::OkStatus();
  const absl::StatusOr<std::vector<Network>> own = OwnNetworks();
  if (!own.ok()) {
    addresses.clear();
    return own.status();
  }
  const std::string first = addresses.front().ToString();
  std::erase_if(addresses, [&](const Address& address) {
    const Ip host = Ip::Of(*address.get());
    const auto holds = [&](const Network& network) { return network.Contains(host); };
    if (hosts_.contains(host)) return false;
    if (std::ranges::any_of(*own, holds)) return !own_addresses_;
    return std::ranges::any_of(kLinkLocal, holds);
  });
  if (!addresses.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a policy may not use the local socket ", first,
                   "; the pod grants one with --grant-socket, or grants.sockets in its file"));
}

}  // namespace outrider
