#pragma once

#include <string>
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
// A `pseudonym` takes the place of the proxy's name in Via.
void AddForwardingFields(Head& request, const Sender& sender, ForwardedHeaders mode,
                         std::string_view pseudonym = "");

// A name for one listener that no other, in any process, is likely to have.
std::string NewPseudonym();

// Whether Via names that `pseudonym`, if there is one, or more Outriders than any real chain has.
bool HasLooped(const Head& request, std::string_view pseudonym);

}  // namespace outrider
