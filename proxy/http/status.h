#pragma once

#include <cstdint>
#include <string_view>

namespace outrider {

// The registered phrase for `status`; empty if it has none.
std::string_view ReasonPhrase(uint16_t status);

}  // namespace outrider
