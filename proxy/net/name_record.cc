#include "proxy/net/name_record.h"

#include <algorithm>
#include <chrono>

namespace outrider {
namespace {

constexpr Duration kShortestWait = std::chrono::seconds(1);
constexpr Duration kLongestWait = std::chrono::seconds(60);
constexpr int kMaxBackOffSteps = 5;

// A server that is starting may deny a name for a moment. One that keeps on means it, and the old
// addresses may by then be other pods'.
constexpr Duration kDenialPatience = std::chrono::seconds(60);

}  // namespace

Duration NameRecord::Update(const NameAnswer& answer, MonotonicTime now) {
  denied_since_ = answer.no_such_name ? std::min(denied_since_, now) : kNever;
  if (answer.addresses.empty()) {
    // Addresses that DNS never gave came from another of the system's sources of names.
    if (answered_ && now - kDenialPatience >= denied_since_) addresses_.clear();
    failures_ = std::min(failures_ + 1, kMaxBackOffSteps);
    return failures_ * kShortestWait;
  }
  std::vector<Address> next = answer.addresses;
  for (const Address& old : addresses_) {
    if (answer.timed_out && std::ranges::find(answer.addresses, old.family(), &Address::family) ==
                                answer.addresses.end()) {
      next.push_back(old);
    }
  }
  std::ranges::sort(next);
  next.erase(std::unique(next.begin(), next.end()), next.end());
  addresses_ = std::move(next);
  answered_ = true;
  failures_ = 0;
  return answer.timed_out ? kShortestWait : std::clamp(answer.ttl, kShortestWait, kLongestWait);
}

}  // namespace outrider
