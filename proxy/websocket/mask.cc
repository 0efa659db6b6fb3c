#include "proxy/websocket/mask.h"

#include <openssl/rand.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>

namespace outrider::websocket {

MaskingKey NewMaskingKey() {
  thread_local std::array<MaskingKey, 64> keys;
  thread_local size_t left = 0;
  if (left == 0) {
    if (RAND_bytes(reinterpret_cast<unsigned char*>(keys.data()), sizeof keys) != 1) std::abort();
    left = keys.size();
  }
  return keys[--left];
}

void Mask(std::string_view bytes, MaskingKey& key, char* out) {
  // Every x86-64 and AArch64 processor has registers of this width.
  using Vector = uint32_t __attribute__((vector_size(16)));
  const Vector keys = Vector{} + std::bit_cast<uint32_t>(key);
  size_t at = 0;
#pragma GCC unroll 4
  for (; at + sizeof(Vector) <= bytes.size(); at += sizeof(Vector)) {
    Vector vector;
    std::memcpy(&vector, bytes.data() + at, sizeof vector);
    vector ^= keys;
    std::memcpy(out + at, &vector, sizeof vector);
  }
  for (; at < bytes.size(); ++at) out[at] = static_cast<char>(bytes[at] ^ key[at % key.size()]);
  std::ranges::rotate(key, key.begin() + bytes.size() % key.size());
}

void MoveMasked(Chain& from, size_t size, MaskingKey& key, Chain& to) {
  while (size > 0) {
    const std::string_view bytes = from.front().substr(0, std::min(size, BlockPool::kMaxCapacity));
    to.Fill(bytes.size(), [&](std::span<char> room) {
      Mask(bytes, key, room.data());
      return bytes.size();
    });
    size -= bytes.size();
    from.Drop(bytes.size());
  }
}

}  // namespace outrider::websocket
