// Changing protocol (RFC 9110 §7.8). Every version's codec shows it in one form: a request whose
// head has `upgrade()`, answered by a 101. HTTP/2's extended CONNECT (RFC 8441) is a GET in that
// form, and its 2xx a 101.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/http/failure.h"
#include "proxy/http/head.h"

namespace outrider {

// Whether that list of protocols may be offered to an application. One that goes on to carry HTTP
// may not, since its requests would pass the routes unseen.
bool MayOfferUpgrade(std::string_view protocols);

bool IsWebSocket(const Head& head);

// A verbatim CONNECT takes the same form. It offers this, and the 200 that opens its tunnel is a
// 101. That has a `content_length` if it was framed, as by a server that takes CONNECT for any
// other method.
inline constexpr std::string_view kConnectUpgrade = "CONNECT";

// The Sec-WebSocket-Accept that answers a Sec-WebSocket-Key (RFC 6455 §4.2.2).
std::string WebSocketAccept(std::string_view key);

// For a request from a version that has no such field.
void AddWebSocketKey(Head& request);

// Checks an application's `response` to a request for an upgrade, and adds what the application's
// version left out.
std::optional<Failure> CompleteUpgrade(const Head& request, Head& response);

}  // namespace outrider
