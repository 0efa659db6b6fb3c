#include "control/x509/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/wording.h"
#include "control/x509/memory_bio.h"
#include "proxy/tls/openssl.h"

namespace outrider::x509 {
namespace {

// 112 bits, as in RSA with 2,048.
constexpr int kSecurityLevel = 2;

bool ReadTime(const ASN1_TIME* field, absl::Time& time) {
  std::tm parts = {};
  if (ASN1_TIME_to_tm(field, &parts) != 1) return false;
  time = absl::FromTM(parts, absl::UTCTimeZone());
  return true;
}

absl::StatusOr<Certificate> Share(X509* native) {
  X509_up_ref(native);
  return Certificate::Adopt(native);
}

absl::Status ExplainRefusal(X509_STORE_CTX* check, absl::Time now) {
  ERR_clear_error();
  const int error = X509_STORE_CTX_get_error(check);
  const char* reason = X509_verify_cert_error_string(error);
  X509* culprit = X509_STORE_CTX_get_current_cert(check);
  if (culprit == nullptr) return config::Invalid(reason);
  const absl::StatusOr<Certificate> certificate = Share(culprit);
  if (!certificate.ok()) return certificate.status();
  if (absl::Status status = certificate->CheckTime(now); !status.ok()) return status;
  return config::Invalid("the certificate ", config::Quoted(certificate->Name()),
                         " is refused: ", reason);
}

absl::StatusOr<Certificates> VerifyFor(std::initializer_list<const char*> purposes, uint32_t flags,
                                       const Certificates& chain, const Certificates& roots,
                                       absl::Time now) {
  const tls::Owned<X509_STORE> store(X509_STORE_new());
  const tls::Owned<tls::Certificates> presented(sk_X509_new_null());
  for (const Certificate& root : roots) X509_STORE_add_cert(store.get(), root.native());
  for (const Certificate& each : chain) {
    X509_add_cert(presented.get(), each.native(), X509_ADD_FLAG_UP_REF);
  }
  tls::Owned<X509_STORE_CTX> check;
  for (const char* purpose : purposes) {
    check.reset(X509_STORE_CTX_new());
    X509* leaf = sk_X509_value(presented.get(), 0);
    if (X509_STORE_CTX_init(check.get(), store.get(), leaf, presented.get()) != 1 ||
        X509_STORE_CTX_set_default(check.get(), purpose) != 1) {
      return tls::Unusable("a certificate");
    }
    X509_STORE_CTX_set_flags(check.get(), flags);
    X509_STORE_CTX_set_time(check.get(), 0, absl::ToTimeT(now));
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check.get()), kSecurityLevel);
    if (X509_verify_cert(check.get()) != 1) return ExplainRefusal(check.get(), now);
  }
  Certificates path;
  const tls::Certificates* verified = X509_STORE_CTX_get0_chain(check.get());
  for (int i = 0; i < sk_X509_num(verified); ++i) {
    absl::StatusOr<Certificate> step = Share(sk_X509_value(verified, i));
    if (!step.ok()) return step.status();
    path.push_back(*std::move(step));
  }
  return path;
}

}  // namespace

absl::StatusOr<Certificate> Certificate::Adopt(X509* native) {
  Certificate made;
  made.native_ = std::shared_ptr<X509>(native, X509_free);
  made.pem_ = Written([native](BIO* out) { return PEM_write_bio_X509(out, native); });
  if (made.pem_.empty() || !ReadTime(X509_get0_notBefore(native), made.not_before_) ||
      !ReadTime(X509_get0_notAfter(native), made.not_after_)) {
    return config::Invalid("a certificate is malformed: ", tls::TakeOpenSslError());
  }
  return made;
}

std::string Certificate::Name() const {
  std::string subject = Written([this](BIO* out) {
    return X509_NAME_print_ex(out, X509_get_subject_name(native()), 0, XN_FLAG_RFC2253);
  });
  const std::vector<std::string> uris = tls::AlternativeNames(*native_, GEN_URI);
  return subject.empty() && !uris.empty() ? uris.front() : subject;
}

std::vector<std::string> Certificate::SubjectValues(const char* attribute) const {
  const X509_NAME* subject = X509_get_subject_name(native());
  std::vector<std::string> values;
  for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, OBJ_sn2nid(attribute), at)) >= 0;) {
    const ASN1_STRING* value = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at));
    values.push_back(Written(
        [value](BIO* out) { return ASN1_STRING_print_ex(out, value, ASN1_STRFLGS_UTF8_CONVERT); }));
  }
  return values;
}

bool Certificate::IsSelfSigned() const {
  return X509_self_signed(native(), /*verify_signature=*/0) == 1;
}

absl::Status Certificate::CheckTime(absl::Time now) const {
  if (now >= not_before_ && now < not_after_) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(
      "the certificate ", config::Quoted(Name()),
      now < not_before_ ? " is not valid until " : " expired at ",
      Timestamp(now < not_before_ ? not_before_ : not_after_), kClockPhrase, Timestamp(now)));
}

absl::StatusOr<Certificates> ParseCertificates(absl::string_view pem) {
  const tls::Owned<BIO> input = ReaderOf(pem);
  Certificates certificates;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassphrase, nullptr)) {
    absl::StatusOr<Certificate> certificate = Certificate::Adopt(next);
    if (!certificate.ok()) return certificate.status();
    certificates.push_back(*std::move(certificate));
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string error = tls::TakeOpenSslError();
  if (!at_end) return config::Invalid("a certificate is malformed: ", error);
  if (certificates.empty()) return config::Invalid("holds no PEM certificate");
  return certificates;
}

std::string ToPem(const Certificates& certificates) {
  std::string text;
  for (const Certificate& certificate : certificates) text += certificate.pem();
  return text;
}

absl::StatusOr<Certificates> Verify(const Certificates& chain, const Certificates& roots,
                                    absl::Time now) {
  return VerifyFor({"ssl_client", "ssl_server"}, /*flags=*/0, chain, roots, now);
}

absl::Status VerifyClient(const Certificates& chain, const Certificates& authorities,
                          absl::Time now) {
  return VerifyFor({"ssl_client"}, X509_V_FLAG_PARTIAL_CHAIN, chain, authorities, now).status();
}

absl::Time ExpiryOf(const Certificates& certificates) {
  absl::Time first = absl::InfiniteFuture();
  for (const Certificate& each : certificates) first = std::min(first, each.not_after());
  return first;
}

std::string Timestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

}  // namespace outrider::x509
