#pragma once

#include <string_view>

namespace outrider {

// Waits for as long as the reader takes, and returns what an error left unwritten.
std::string_view WriteAll(int fd, std::string_view text);

}  // namespace outrider
