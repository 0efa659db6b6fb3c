// What a handshake says of extensions (RFC 6455 §9.1), and agreeing to permessage-deflate in the
// application's place (RFC 7692 §5, §7.1).
#pragma once

#include <cstdint>
#include <optional>

#include "api/options.h"
#include "proxy/http/head.h"
#include "proxy/websocket/deflate.h"
#include "proxy/websocket/frame_reader.h"

namespace outrider::websocket {

struct DeflateTerms {
  DeflateContext server;
  DeflateContext client;
  uint8_t level;
  // Whether the answer has each window's parameter.
  bool names_server_window;
  bool names_client_window;
};

// Under `terminate`, removes the offers of permessage-deflate from a WebSocket request, and returns
// the terms of the first that can be accepted.
std::optional<DeflateTerms> TakeDeflateOffer(Head& request, const Options::Websocket& options);

// Those that the application has agreed to.
Extensions AgreedExtensions(const Head& response);

void AcceptDeflateOffer(const DeflateTerms& terms, Head& response);

}  // namespace outrider::websocket
