#pragma once

#include <map>
#include <memory>
#include <string>

#include "proxy/config/address.h"
#include "proxy/upstream/cluster.h"

namespace outrider::pipeline {

// Where each of the process's TCP listeners leads, as one worker sees it. Bytes carry no CDN-Loop,
// so this is the only way to know a loop, in which one client would take every connection there is.
class TcpListeners {
 public:
  void Add(const Address& bound, std::shared_ptr<const upstream::Cluster> cluster);

  // Whether a connection that came to `local`, and goes on to `cluster`, could come to it again.
  bool LeadBack(const Address& local, const upstream::Cluster& cluster) const;

 private:
  struct Listener {
    std::string host;
    std::shared_ptr<const upstream::Cluster> cluster;
  };

  std::multimap<std::string, Listener> by_port_;
};

}  // namespace outrider::pipeline
