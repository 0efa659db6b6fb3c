#include "control/x509/key.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "control/config/wording.h"
#include "control/x509/memory_bio.h"
#include "proxy/tls/openssl.h"

namespace outrider::x509 {

absl::StatusOr<Key> Key::Adopt(EVP_PKEY* native) {
  Key made;
  made.native_ = std::shared_ptr<EVP_PKEY>(native, EVP_PKEY_free);
  made.pem_ = Written([native](BIO* out) {
    return PEM_write_bio_PrivateKey(out, native, nullptr, nullptr, 0, nullptr, nullptr);
  });
  if (made.pem_.empty()) return tls::Unusable("the key");
  return made;
}

absl::StatusOr<Key> Key::Generate() {
  EVP_PKEY* native = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
  if (native == nullptr)
    return absl::InternalError("cannot make a key: " + tls::TakeOpenSslError());
  return Adopt(native);
}

absl::StatusOr<Key> Key::Parse(absl::string_view pem) {
  EVP_PKEY* native = PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassphrase, nullptr);
  ERR_clear_error();
  if (native == nullptr) return config::Invalid("holds no unencrypted PEM private key");
  return Adopt(native);
}

bool Key::BelongsTo(const Certificate& certificate) const {
  const bool belongs = X509_check_private_key(certificate.native(), native()) == 1;
  ERR_clear_error();
  return belongs;
}

absl::StatusOr<std::string> Key::SigningRequest() const {
  const tls::Owned<X509_REQ> request(X509_REQ_new());
  std::string pem = Written([&](BIO* out) {
    return request != nullptr && X509_REQ_set_pubkey(request.get(), native()) == 1 &&
                   X509_REQ_sign(request.get(), native(), EVP_sha256()) > 0
               ? PEM_write_bio_X509_REQ(out, request.get())
               : 0;
  });
  if (pem.empty()) return tls::Unusable("the signing request");
  return pem;
}

}  // namespace outrider::x509
