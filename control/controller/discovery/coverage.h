#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "control/controller/discovery/objects.h"
#include "proxy/config/ip.h"

namespace outrider::controller::discovery {

// Networks that are only added to. Beyond a limit, the two that lie closest are replaced by the
// smallest network that holds both.
class NetworkSet {
 public:
  explicit NetworkSet(size_t limit) : limit_(limit) {}

  // Returns whether the set has changed.
  bool Add(const Network& network);

  bool Holds(const Network& network) const;

  // In order. None overlaps another.
  const std::vector<Network>& networks() const { return networks_; }

 private:
  void Insert(Network network);

  size_t limit_;
  std::vector<Network> networks_;
};

// The networks that can hold a Service or a meshed pod, which are all that a sidecar asks about.
// A change goes to every sidecar, so a network is kept after its last pod has gone.
class Coverage {
 public:
  static constexpr size_t kMaxPodNetworks = 224;
  static constexpr size_t kMaxServiceNetworks = 32;

  // Each returns whether `Networks` may have changed.
  bool Add(const Pod& pod);
  bool Add(const Service& service);

  // `cidr` is null if it has gone. Every Service must then be added again.
  void Put(const ObjectKey& key, const ServiceCidr* cidr);

  std::vector<Network> Networks() const;

 private:
  bool IsDeclared(const Ip& ip) const;

  NetworkSet pods_{kMaxPodNetworks};
  std::map<ObjectKey, ServiceCidr> declared_;
  NetworkSet guessed_{kMaxServiceNetworks};  // Around the addresses that are in no ServiceCIDR.
};

}  // namespace outrider::controller::discovery
