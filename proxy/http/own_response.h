// Responses that the proxy makes itself.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/http/head.h"
#include "proxy/http/stream.h"

namespace outrider {

inline constexpr std::string_view kPlainText = "text/plain; charset=utf-8";

// It has that status, and a Date (RFC 9110 §6.6.1).
HeadPtr NewDatedResponse(uint16_t status);
// The same with a Content-Type.
HeadPtr NewResponse(uint16_t status, std::string_view content_type = kPlainText);

// Both the field, and the length that the codecs go by.
void AddContentLength(Head& head, uint64_t size);

// Sends a whole response, adding the length.
void SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request);

}  // namespace outrider
