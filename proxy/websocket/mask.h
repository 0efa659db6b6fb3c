// Masking (RFC 6455 §5.3).
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "proxy/buffer/chain.h"

namespace outrider::websocket {

using MaskingKey = std::array<char, 4>;

// One that no peer can predict.
MaskingKey NewMaskingKey();

// Writes `bytes` to `out`, masked or unmasked, and turns `key` for the bytes that follow them.
void Mask(std::string_view bytes, MaskingKey& key, char* out);

// The same from the first `size` bytes of one chain, which it takes, to the end of another.
void MoveMasked(Chain& from, size_t size, MaskingKey& key, Chain& to);

}  // namespace outrider::websocket
