#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/net/address.h"
#include "proxy/tls/credentials.h"
#include "proxy/upstream/endpoint_url.h"

namespace outrider::upstream {

// One place where an application listens, resolved. It never changes, and all workers share it.
struct Endpoint {
  std::string name;  // The URL as it was written.
  EndpointUrl url;
  std::vector<Address> addresses;               // Tried in turn. At least one.
  std::shared_ptr<tls::ClientCredentials> tls;  // For https.
  std::string server_name;
};

}  // namespace outrider::upstream
