#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/discovery/name_query.h"
#include "proxy/event/loop.h"

namespace outrider::discovery {

struct NameAnswer {
  std::string name;                // The search list's entry that had addresses.
  std::vector<Address> addresses;  // None if the look-up failed.
  Duration ttl{};
  // Each name and address family whose query failed or was skipped. It may still have addresses.
  std::set<std::pair<std::string, int>> unknown;
  std::string error;
};

// One look-up of a host's IPv4 and IPv6 addresses, as glibc makes it: in /etc/hosts, and then each
// name of the search list in turn. A server that fails one name does not end the search. Each
// look-up reads /etc/hosts and /etc/resolv.conf anew. Destroying it cancels it.
class NameLookup {
 public:
  // Calls `done` once, from a later task. That may retire the look-up, but not destroy it.
  NameLookup(Loop& loop, std::string host, uint16_t port, Callback done);

  // Once it is done.
  const NameAnswer& answer() const { return answer_; }

 private:
  static constexpr std::array kFamilies = {AF_INET, AF_INET6};

  void Ask(NameQuery::Source source, std::string name);
  void OnResult();
  void Take(const NameQuery::Result& result, int family);
  void SkipSearchDomains();

  Loop& loop_;
  const std::string host_;
  const uint16_t port_;
  Callback done_;
  std::vector<std::string> unasked_;
  std::string asked_;
  std::array<std::unique_ptr<NameQuery>, kFamilies.size()> queries_;
  size_t pending_ = 0;
  NameAnswer answer_;
};

}  // namespace outrider::discovery
