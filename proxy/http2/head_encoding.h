#pragma once

#include <string_view>

#include "proxy/http/head.h"
#include "proxy/http2/hpack/encoder.h"

namespace outrider::http2 {

// The field block for a request, a response or trailers; `scheme` is for a request. The result
// lasts until this thread's next call, and must be sent.
std::string_view EncodeHead(const Head& head, std::string_view scheme, hpack::Encoder& encoder);

}  // namespace outrider::http2
