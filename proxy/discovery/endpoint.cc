#include "proxy/discovery/endpoint.h"

#include <memory>
#include <mutex>
#include <utility>

namespace outrider::discovery {

Endpoint::Endpoint(const Destination& destination, std::vector<Address> its_addresses,
                   size_t workers, Check first_check)
    : Destination(destination),
      addresses(std::move(its_addresses)),
      name(addresses.size() == 1 ? addresses[0].ToString() : url.authority),
      loads(workers),
      check(first_check) {}

void Endpoint::SetLastError(std::string_view error) {
  delete unread_error_.exchange(new std::string(error));
}

std::string Endpoint::LastError() const {
  static std::mutex readers_mutex;
  const std::lock_guard lock(readers_mutex);
  const std::unique_ptr<std::string> unread(unread_error_.exchange(nullptr));
  if (unread) last_read_error_ = std::move(*unread);
  return last_read_error_;
}

}  // namespace outrider::discovery
