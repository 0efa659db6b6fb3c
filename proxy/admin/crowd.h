#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>

#include "proxy/config/address.h"

namespace outrider::admin {

// Counts a port's connections by the host that they come from, so that when the port is full, a
// host that has many gives way before one that has few.
class Crowd {
 public:
  // A kubelet's probes and hooks, or an operator's commands, need no more than this.
  static constexpr size_t kFairShare = 8;

  // Empty for a Unix socket.
  static std::string HostOf(const PeerAddress& peer) {
    PeerAddress::TextBuffer buffer;
    return std::string(peer.Host(buffer));
  }

  void Add(const std::string& host) { ++counts_[host]; }

  // How many connections the host has beyond a fair share.
  size_t Excess(const std::string& host) const {
    return std::max(counts_.at(host), kFairShare) - kFairShare;
  }

 private:
  std::map<std::string, size_t> counts_;
};

}  // namespace outrider::admin
