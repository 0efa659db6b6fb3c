#include "proxy/discovery/name_record.h"

#include <algorithm>
#include <chrono>
#include <iterator>

namespace outrider::discovery {
namespace {

constexpr Duration kShortestWait = std::chrono::seconds(1);
constexpr Duration kLongestWait = std::chrono::seconds(60);
constexpr int kMaxBackOffSteps = 5;

// How long a name keeps its addresses while DNS says that it does not exist. A DNS server that is
// starting says so for a moment. After longer, the addresses may belong to other pods.
constexpr Duration kDenialPatience = std::chrono::seconds(60);

}  // namespace

// Whether the query for that family of addresses failed, so that those we have may still be right.
bool NameRecord::IsInDoubt(const NameAnswer& answer, int family) const {
  return answer.unknown.contains({name_.empty() ? answer.name : name_, family});
}

Duration NameRecord::Update(const NameAnswer& answer, MonotonicTime now) {
  std::vector<Address> next;
  std::ranges::copy_if(addresses_, std::back_inserter(next),
                       [&](const Address& old) { return IsInDoubt(answer, old.family()); });
  const bool in_doubt = !next.empty();
  // A name further down the search list may be quite another service's.
  if (answer.addresses.empty() || (in_doubt && !name_.empty() && answer.name != name_)) {
    denied_since_ = in_doubt ? kNever : std::min(denied_since_, now);
    // Addresses that no look-up gave came from another of the system's sources of names.
    if (!name_.empty() && now - kDenialPatience >= denied_since_) addresses_.clear();
    failures_ = std::min(failures_ + 1, kMaxBackOffSteps);
    return failures_ * kShortestWait;
  }
  next.insert(next.end(), answer.addresses.begin(), answer.addresses.end());
  std::ranges::sort(next);
  next.erase(std::unique(next.begin(), next.end()), next.end());
  addresses_ = std::move(next);
  name_ = answer.name;
  denied_since_ = kNever;
  failures_ = 0;
  return in_doubt ? kShortestWait : std::clamp(answer.ttl, kShortestWait, kLongestWait);
}

}  // namespace outrider::discovery
