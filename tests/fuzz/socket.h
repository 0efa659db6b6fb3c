#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "proxy/event/fd.h"

namespace outrider::fuzz {

// Two connected sockets that do not block.
std::pair<Fd, Fd> SocketPair();

// Bytes for a peer that has gone are lost.
void Send(const Fd& fd, std::string_view bytes);

// All that has arrived.
std::string Receive(const Fd& fd);

}  // namespace outrider::fuzz
