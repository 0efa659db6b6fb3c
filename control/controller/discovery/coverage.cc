#include "control/controller/discovery/coverage.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <optional>

namespace outrider::controller::discovery {
namespace {

// What a node is usually given, and the least that a cloud's subnet usually has.
Network PodRangeAround(const Ip& ip) { return Network::Around(ip, ip.is_v4() ? 24 : 64); }

// An API server that has no ServiceCIDR allows a range of at most 20 bits, so this holds it all.
Network ServiceRangeAround(const Ip& ip) { return Network::Around(ip, ip.is_v4() ? 12 : 108); }

bool Encloses(const Network& outer, const Network& inner) {
  return outer.bits <= inner.bits && outer.Contains(inner.base);
}

// The smallest that holds both, which are of one family and do not overlap.
Network Spanning(const Network& a, const Network& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a.base.bytes, b.base.bytes);
  const int shared = static_cast<int>(in_a - a.base.bytes.begin()) * 8 +
                     std::countl_zero(static_cast<uint8_t>(*in_a ^ *in_b));
  return Network::Around(a.base, shared - (a.base.is_v4() ? Ip::kMappedPrefixBits : 0));
}

}  // namespace

bool NetworkSet::Holds(const Network& network) const {
  return std::ranges::any_of(networks_, [&](const Network& n) { return Encloses(n, network); });
}

bool NetworkSet::Add(const Network& network) {
  if (Holds(network)) return false;
  Insert(network);
  if (networks_.size() <= limit_) return true;
  // Each family is measured against its usual range for a node, or IPv6 would never be chosen.
  const auto excess = [](const Network& n) { return PodRangeAround(n.base).bits - n.bits; };
  std::optional<Network> smallest;
  for (size_t i = 1; i < networks_.size(); ++i) {
    if (networks_[i - 1].base.is_v4() != networks_[i].base.is_v4()) continue;
    const Network both = Spanning(networks_[i - 1], networks_[i]);
    if (!smallest || excess(both) < excess(*smallest)) smallest = both;
  }
  if (smallest) Insert(*smallest);
  return true;
}

// Two halves become their whole, which covers nothing more.
void NetworkSet::Insert(Network network) {
  while (network.prefix_length() > 0) {
    const Network whole = Network::Around(network.base, network.prefix_length() - 1);
    const auto is_other_half = [&](const Network& other) {
      return other.bits == network.bits && other != network && Encloses(whole, other);
    };
    if (std::ranges::none_of(networks_, is_other_half)) break;
    network = whole;
  }
  std::erase_if(networks_, [&](const Network& other) { return Encloses(network, other); });
  networks_.insert(std::ranges::upper_bound(networks_, network), network);
}

bool Coverage::Add(const Pod& pod) {
  if (!pod.plan) return false;
  bool changed = false;
  for (const Ip& ip : pod.ips) changed = pods_.Add(PodRangeAround(ip)) || changed;
  return changed;
}

bool Coverage::Add(const Service& service) {
  bool changed = false;
  for (const Ip& ip : service.ips) {
    if (!IsDeclared(ip)) changed = guessed_.Add(ServiceRangeAround(ip)) || changed;
  }
  return changed;
}

void Coverage::Put(const ObjectKey& key, const ServiceCidr* cidr) {
  if (cidr != nullptr) {
    declared_[key] = *cidr;
  } else {
    declared_.erase(key);
  }
  guessed_ = NetworkSet(kMaxServiceNetworks);
}

bool Coverage::IsDeclared(const Ip& ip) const {
  return std::ranges::any_of(declared_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.networks,
                               [&](const auto& n) { return n.Contains(ip); });
  });
}

std::vector<Network> Coverage::Networks() const {
  NetworkSet services = guessed_;
  for (const auto& [key, cidr] : declared_) {
    for (const Network& network : cidr.networks) services.Add(network);
  }
  std::vector<Network> all = services.networks();
  std::ranges::copy_if(pods_.networks(), std::back_inserter(all),
                       [&](const Network& network) { return !services.Holds(network); });
  return all;
}

}  // namespace outrider::controller::discovery
