#include "proxy/tls/openssl.h"

#include <openssl/err.h>

#include <algorithm>
#include <ctime>

#include "absl/strings/str_cat.h"

namespace outrider::tls {

std::string TakeOpenSslError() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown OpenSSL error";
}

absl::Status Unusable(const std::string& what) {
  return absl::InvalidArgumentError(absl::StrCat(what, ": cannot be used: ", TakeOpenSslError()));
}

Sha256 Sha256Of(std::string_view bytes) {
  Sha256 digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

std::optional<int64_t> ExpiryOf(const X509& certificate) {
  std::tm not_after = {};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &not_after) != 1) return std::nullopt;
  return timegm(&not_after);
}

std::string ToDer(const X509& certificate) {
  std::string der(std::max(i2d_X509(&certificate, nullptr), 0), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  if (!der.empty()) i2d_X509(&certificate, &out);
  return der;
}

Owned<Certificates> FromDer(std::string_view der) {
  Owned<Certificates> certificates(sk_X509_new_null());
  const auto* next = reinterpret_cast<const unsigned char*>(der.data());
  for (const unsigned char* end = next + der.size(); next < end;) {
    const Owned<X509> one(d2i_X509(nullptr, &next, end - next));
    if (!one || X509_add_cert(certificates.get(), one.get(), X509_ADD_FLAG_UP_REF) != 1) break;
  }
  return certificates;
}

std::vector<std::string> AlternativeNames(const X509& certificate, int type) {
  const Owned<GENERAL_NAMES> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> found;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), i);
    if (name->type == type) found.emplace_back(Bytes(name->d.ia5));
  }
  return found;
}

}  // namespace outrider::tls
