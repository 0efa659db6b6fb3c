// The head of a response that the proxy makes itself.
#pragma once

#include <cstdint>

#include "proxy/http/head.h"

namespace outrider {

// It has that status, and a Date (RFC 9110 §6.6.1).
HeadPtr NewDatedResponse(uint16_t status);

// Both the field, and the length that the codecs go by.
void AddContentLength(Head& head, uint64_t size);

}  // namespace outrider
