#include "proxy/tls/anchors.h"

#include <openssl/err.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace outrider::tls {
namespace {

// The names of client CAs are only a hint, and must fit in 64 KiB (RFC 8446 §4.2.4).
constexpr int kMaxNamedAuthorities = 64;

// It covers the purposes for which a "TRUSTED CERTIFICATE" block accepts or rejects one.
Sha256 AnchorDigest(const X509& certificate) {
  unsigned char* der = nullptr;
  const int size = i2d_X509_AUX(&certificate, &der);
  if (size <= 0) std::abort();  // It has been decoded, so only memory can be short.
  Sha256 digest;
  SHA256(der, size, digest.data());
  OPENSSL_free(der);
  return digest;
}

// The tools that manage a system's trust store rewrite its bundle with every change.
std::vector<std::string> SystemBundle() {
  const char* named = secure_getenv(X509_get_default_cert_file_env());
  const char* path = named != nullptr ? named : X509_get_default_cert_file();
  if (access(path, R_OK) != 0) return {};
  return {path};
}

thread_local std::string times_of_refusal;

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string TimeText(const ASN1_TIME* time) {
  std::tm parts = {};
  ASN1_TIME_to_tm(time, &parts);
  return TimeText(absl::FromTM(parts, absl::UTCTimeZone()));
}

int NoteTimesOfRefusal(int passed, X509_STORE_CTX* check) {
  const int error = X509_STORE_CTX_get_error(check);
  if (passed == 0 &&
      (error == X509_V_ERR_CERT_NOT_YET_VALID || error == X509_V_ERR_CERT_HAS_EXPIRED)) {
    const X509* certificate = X509_STORE_CTX_get_current_cert(check);
    times_of_refusal =
        absl::StrCat(" (it is valid from ", TimeText(X509_get0_notBefore(certificate)), " to ",
                     TimeText(X509_get0_notAfter(certificate)), ", and the time here is ",
                     TimeText(absl::Now()), ")");
  }
  return passed;
}

}  // namespace

CertificationPath CertificationPath::Of(const Certificates& chain) {
  const int size = sk_X509_num(&chain);
  CertificationPath path = {.expiry = INT64_MAX,
                            .anchor = AnchorDigest(*sk_X509_value(&chain, size - 1))};
  for (int i = 0; i < size; ++i) {
    path.expiry = std::min(path.expiry, ExpiryOf(*sk_X509_value(&chain, i)).value_or(0));
  }
  return path;
}

absl::StatusOr<std::shared_ptr<Reloader<const Anchors>>> Anchors::Follow(
    const std::string& path, const PemSupplier& supplier) {
  return Reloader<const Anchors>::Start(path.empty() ? SystemBundle() : std::vector{path},
                                        path.empty() ? nullptr : supplier,
                                        [path](PemFiles& files) { return Load(files, path); });
}

absl::StatusOr<std::shared_ptr<const Anchors>> Anchors::Load(PemFiles& files,
                                                             const std::string& path) {
  std::shared_ptr<Anchors> anchors(new Anchors);
  X509_STORE* store = anchors->store_.get();
  if (store == nullptr) return Unusable("OpenSSL");
  if (path.empty()) {
    if (X509_STORE_set_default_paths(store) != 1) return Unusable("the system's trust store");
  } else {
    absl::StatusOr<Owned<Certificates>> listed = files.ParseCertificates(path);
    if (!listed.ok()) return listed.status();
    for (int i = 0; i < sk_X509_num(listed->get()); ++i) {
      if (X509_STORE_add_cert(store, sk_X509_value(listed->get(), i)) != 1) return Unusable(path);
    }
    // Whatever the file holds is trusted, be it a root or not.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    anchors->listed_ = *std::move(listed);
    anchors->file_digest_ = files.Digest(path);
  }
  const Owned<Certificates> all(X509_STORE_get1_all_certs(store));
  for (int i = 0; i < sk_X509_num(all.get()); ++i) {
    anchors->digests_.insert(AnchorDigest(*sk_X509_value(all.get(), i)));
  }
  return anchors;
}

bool Anchors::Require(SSL* ssl) const {
  if (SSL_set1_verify_cert_store(ssl, store_.get()) != 1) return false;
  SSL_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NoteTimesOfRefusal);
  if (SSL_is_server(ssl) == 0) return true;
  const int count = sk_X509_num(listed_.get());
  for (int i = 0; i < count && count <= kMaxNamedAuthorities; ++i) {
    if (SSL_add_client_CA(ssl, sk_X509_value(listed_.get(), i)) != 1) return false;
  }
  // A ticket records this, and resumes only where it is the same.
  return SSL_set_session_id_context(ssl, file_digest_.data(), file_digest_.size()) == 1;
}

std::string Anchors::TakeTimesOfRefusal() { return std::exchange(times_of_refusal, {}); }

std::optional<CertificationPath> Anchors::Verify(Certificates& presented, Role role,
                                                 int security_level) const {
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new());
  if (check != nullptr &&
      X509_STORE_CTX_init(check.get(), store_.get(), sk_X509_value(&presented, 0), &presented) ==
          1 &&
      X509_STORE_CTX_set_default(check.get(),
                                 role == Role::kClient ? "ssl_client" : "ssl_server") == 1) {
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check.get()), security_level);
    if (X509_verify_cert(check.get()) == 1) {
      return CertificationPath::Of(*X509_STORE_CTX_get0_chain(check.get()));
    }
  }
  ERR_clear_error();
  return std::nullopt;
}

}  // namespace outrider::tls
