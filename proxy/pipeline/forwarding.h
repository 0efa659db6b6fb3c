#pragma once

#include <string>
#include <string_view>

#include "api/options.h"
#include "proxy/http/head.h"

namespace outrider::pipeline {

// What the proxy itself knows about a request's sender.
struct Sender {
  std::string_view address;   // Empty for a Unix socket.
  std::string_view identity;  // From a verified certificate, as X-Forwarded-Client-Cert has it.
  bool tls = false;
};

// Tells the application how `request` came: X-Forwarded-*, and an X-Request-Id if it has none. It
// also adds the proxy to CDN-Loop (RFC 8586), under `pseudonym` if there is one. That is not Via,
// at the sight of which servers such as nginx stop compressing.
void AddForwardingFields(Head& request, const Sender& sender, ForwardedHeaders mode,
                         std::string_view pseudonym = "");

// The same for a captured request, which gains only what its application could otherwise have
// learnt from the connection: the sender's address and identity.
void AddSenderFields(Head& request, const Sender& sender, ForwardedHeaders mode);

// Removes every field by which some proxy tells applications who the client is, or what it asked
// for. At an edge those are the client's own word.
void RemoveForwardingClaims(Head& head);

// Counts down the Max-Forwards of a TRACE or an OPTIONS. False if it is zero, so that the request
// may go no further (RFC 9110 §7.6.2).
[[nodiscard]] bool CountDownMaxForwards(Head& request);

// A name for one listener that no other, in any process, is likely to have.
std::string NewPseudonym();

// Whether CDN-Loop names that `pseudonym`, if there is one, or more Outriders than any real chain
// has.
bool HasLooped(const Head& request, std::string_view pseudonym);

}  // namespace outrider::pipeline
