#include "proxy/discovery/endpoint.h"

#include <utility>

namespace outrider::upstream {

Endpoint::Endpoint(const Destination& destination, std::vector<Address> its_addresses,
                   size_t workers, Check first_check)
    : Destination(destination),
      addresses(std::move(its_addresses)),
      name(addresses.size() == 1 ? addresses[0].ToString() : url.authority),
      loads(workers),
      check(first_check) {}

void Endpoint::SetLastError(std::string_view error) {
  const std::lock_guard lock(mutex_);
  last_error_ = error;
}

EndpointInfo Endpoint::Describe() const {
  EndpointInfo info = {.url = text, .address = name, .health = "healthy"};
  if (ejected(MonotonicClock::now())) info.health = "ejected";
  if (!passing()) info.health = check == Check::kAwaited ? "unchecked" : "unhealthy";
  for (const Load& load : loads) {
    info.active_requests += load.active.value();
    info.requests += load.requests.value();
    info.failures += load.failures.value();
  }
  const std::lock_guard lock(mutex_);
  info.last_error = last_error_;
  return info;
}

}  // namespace outrider::upstream
