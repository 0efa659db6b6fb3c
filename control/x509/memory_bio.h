// Text into and out of OpenSSL's readers and writers.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "proxy/tls/openssl.h"

namespace outrider::x509 {

// `text` outlives the result.
inline tls::Owned<BIO> ReaderOf(absl::string_view text) {
  return tls::Owned<BIO>(
      BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

// What `write(BIO*)` writes. Empty if it fails, which it tells by a result below 1.
template <typename Write>
std::string Written(Write write) {
  const tls::Owned<BIO> output(BIO_new(BIO_s_mem()));
  if (output == nullptr || write(output.get()) < 1) return "";
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(output.get(), &data));
  return {data, size};
}

// Without a callback, OpenSSL would prompt on the terminal for an encrypted block.
inline int NoPassphrase(char* /*out*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

}  // namespace outrider::x509
