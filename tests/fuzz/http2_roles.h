#pragma once

#include <cstddef>
#include <string_view>

namespace outrider::fuzz {

// Gives a server connection the frames after a client's preface, and echoes each request.
void CheckHttp2Server(std::string_view frames);

// Gives a client connection an application's frames, while requests of several kinds are open. The
// low bits of `choice` vary the application's SETTINGS, our limits and how responses are read.
void CheckHttp2Client(size_t choice, std::string_view frames);

}  // namespace outrider::fuzz
