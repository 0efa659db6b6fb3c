// Appends frames to a chain.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/http2/frame.h"

namespace outrider::http2 {

void WriteFrameHeader(FrameType type, uint8_t flags, uint32_t stream, size_t length, Chain& out);
void WriteFrame(FrameType type, uint8_t flags, uint32_t stream, std::string_view payload,
                Chain& out);

// HEADERS, and as many CONTINUATION frames as it takes.
void WriteFieldBlock(uint32_t stream, std::string_view block, bool end_stream, Chain& out);

void WriteRstStream(uint32_t stream, ErrorCode code, Chain& out);
void WriteWindowUpdate(uint32_t stream, uint32_t increment, Chain& out);
void WriteGoaway(uint32_t last_stream, const Error& reason, Chain& out);

}  // namespace outrider::http2
