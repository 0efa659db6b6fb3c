#pragma once

#include <string>
#include <utility>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/discovery/name_lookup.h"
#include "proxy/event/time.h"

namespace outrider {

// What is believed about a name, from one look-up to the next. The caller supplies the time.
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
  std::string name_;  // The one of the search list that gave them. Empty until a look-up has.
  MonotonicTime denied_since_ = kNever;
  int failures_ = 0;
};

}  // namespace outrider
