#pragma once

#include <string>
#include <utility>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/discovery/name_lookup.h"
#include "proxy/event/time.h"

namespace outrider::discovery {

// Decides which addresses a DNS name has, from a series of look-ups of which some may fail, and
// when to look it up next. It does no I/O, and the caller supplies the time.
class NameRecord {
 public:
  explicit NameRecord(std::vector<Address> addresses = {}) : addresses_(std::move(addresses)) {}

  // Returns how long to wait before the next look-up.
  Duration Update(const NameAnswer& answer, MonotonicTime now);

  // Sorted, and each once.
  const std::vector<Address>& addresses() const { return addresses_; }

 private:
  bool IsInDoubt(const NameAnswer& answer, int family) const;

  std::vector<Address> addresses_;
  std::string name_;  // The search list's entry that gave the addresses. Empty at first.
  MonotonicTime denied_since_ = kNever;
  int failures_ = 0;
};

}  // namespace outrider::discovery
