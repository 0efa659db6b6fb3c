#pragma once

#include <openssl/evp.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/tls/traffic_keys.h"

namespace outrider::tls {

// Seals or opens one record with OpenSSL's cipher. It borrows the thread's context, so a connection
// keeps none, and a thread may have only one at a time for each direction.
class Aead {
 public:
  static constexpr size_t kTagSize = 16;

  enum class Direction : uint8_t { kOpen, kSeal };

  Aead(Direction direction, Cipher cipher, const TrafficKeys::Key& key,
       const TrafficKeys::Nonce& nonce, std::span<const char> additional_data);

  // Wipes `key` from the thread's context, if that still holds it.
  static void Forget(Direction direction, Cipher cipher, const TrafficKeys::Key& key);

  // Both write as many bytes as they are given at `out`, and return the new end.
  char* Pass(std::string_view bytes, char* out);
  char* Take(Chain& from, size_t size, char* out);

  // The last call: one writes the tag, and the other checks it. False if any step has failed.
  [[nodiscard]] bool Seal(char* tag);
  [[nodiscard]] bool Open(char* tag);

 private:
  EVP_CIPHER_CTX* context_;
  bool good_;
};

}  // namespace outrider::tls
