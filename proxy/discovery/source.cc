#include "proxy/discovery/source.h"

#include <algorithm>
#include <map>
#include <utility>

namespace outrider::discovery {
namespace {

bool IsDnsName(const AddressText& address) {
  return address.unix_path.empty() && !IsIpAddress(address.host) && !IsLocalhost(address.host);
}

}  // namespace

Source::Source(Destination destination, size_t workers, std::optional<Confinement> confinement)
    : destination_(std::move(destination)),
      confinement_(std::move(confinement)),
      workers_(workers),
      follows_dns_(IsDnsName(destination_.url.address)) {}

void Source::RequestLookUp() {
  if (!follows_dns_ || requested_.exchange(true)) return;
  // With no watcher yet, the first look-up is still to come, and serves this request.
  Loop* loop = watchers_loop_;
  if (loop == nullptr) return;
  loop->Post([source = shared_from_this()] {
    if (source->on_request_) source->on_request_();
  });
}

void Source::WatchRequests(Loop& loop, std::function<void()> on_request) {
  on_request_ = std::move(on_request);
  watchers_loop_ = &loop;
}

void Resolution::SetAddresses(const std::vector<Address>& addresses, Endpoint::Check first_check) {
  const auto make = [&](std::vector<Address> its_addresses) {
    return std::make_shared<Endpoint>(source->destination(), std::move(its_addresses),
                                      source->workers(), first_check);
  };
  if (!source->follows_dns()) {
    endpoints = {make(addresses)};
    return;
  }
  std::map<Address, std::shared_ptr<Endpoint>> known;
  for (const auto& endpoint : endpoints) known[endpoint->addresses[0]] = endpoint;
  endpoints.clear();
  for (const Address& address : addresses) {
    std::shared_ptr<Endpoint>& kept = known[address];
    if (!kept) kept = make({address});
    // A hosts file may list an address twice.
    if (std::ranges::count(endpoints, kept) == 0) endpoints.push_back(kept);
  }
}

}  // namespace outrider::discovery
