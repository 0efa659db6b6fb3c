#pragma once

#include <string_view>

#include "api/options.h"
#include "proxy/http/head.h"

namespace outrider {

// What the proxy itself knows about a request's sender.
struct Sender {
  std::string_view address;   // Empty for a Unix socket.
  std::string_view identity;  // From a verified certificate, as X-Forwarded-Client-Cert has it.
  bool tls = false;
};

// Tells the application how `request` came: Via, X-Forwarded-*, and an X-Request-Id if it has none.
void AddForwardingFields(Head& request, const Sender& sender, ForwardedHeaders mode);

}  // namespace outrider
