#include "proxy/discovery/source.h"

#include <algorithm>
#include <map>

namespace outrider::upstream {
namespace {

bool IsDnsName(const AddressText& address) {
  return address.unix_path.empty() && !IsIpAddress(address.host) && !IsLocalhost(address.host);
}

}  // namespace

Origin::Origin(Destination destination, size_t workers, std::optional<Confinement> confinement)
    : destination_(std::move(destination)),
      confinement_(std::move(confinement)),
      workers_(workers),
      follows_dns_(IsDnsName(destination_.url.address)) {}

void Origin::AskAgain() {
  if (!follows_dns_ || asked_.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  if (on_asked_) on_asked_();
}

void Origin::WatchAsks(std::function<void()> on_asked) {
  const std::lock_guard lock(mutex_);
  on_asked_ = std::move(on_asked);
}

Origin::State Origin::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Origin::Update(const std::vector<Address>& addresses, Endpoint::Check check,
                    std::string error) {
  const State old = state();
  State next = {.error = std::move(error)};
  if (follows_dns()) {
    std::map<Address, std::shared_ptr<Endpoint>> known;
    for (const auto& endpoint : old.endpoints) known[endpoint->addresses[0]] = endpoint;
    for (const Address& address : addresses) {
      std::shared_ptr<Endpoint>& kept = known[address];
      if (!kept)
        kept = std::make_shared<Endpoint>(destination_, std::vector{address}, workers_, check);
      // A hosts file may list an address twice.
      if (std::ranges::count(next.endpoints, kept) == 0) next.endpoints.push_back(kept);
    }
  } else {
    next.endpoints = {std::make_shared<Endpoint>(destination_, addresses, workers_, check)};
  }
  if (next.endpoints == old.endpoints && next.error == old.error) return;
  const std::lock_guard lock(mutex_);
  state_ = std::move(next);
  ++changes_;
}

}  // namespace outrider::upstream
