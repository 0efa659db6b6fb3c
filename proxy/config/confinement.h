#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "proxy/config/address.h"
#include "proxy/config/ip.h"

namespace outrider {

// Keeps an endpoint away from the local hosts that it has not been granted. Local are loopback,
// this machine's own addresses, and the link-local ones, where clouds hand out credentials.
class Confinement {
 public:
  // An IP address or localhost; or empty, for every address of this machine. Any other name grants
  // nothing.
  void Grant(const std::string& host);

  // Takes out the IP addresses that are local and not granted, and fails with
  // InvalidArgument if that leaves none. After any other failure, `addresses` is empty too.
  absl::Status Filter(std::vector<Address>& addresses) const;

  bool operator==(const Confinement&) const = default;

 private:
  bool own_addresses_ = false;
  std::set<Ip> hosts_;
};

}  // namespace outrider
