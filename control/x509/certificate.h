#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

struct x509_st;

namespace outrider::x509 {

// In an error about a time, what stands before this machine's own.
inline constexpr char kClockPhrase[] = ", and the clock here says ";

// An X.509 certificate as a value. Copies share it, and any thread may use one.
class Certificate {
 public:
  // Takes over `native`.
  static absl::StatusOr<Certificate> Adopt(x509_st* native);

  x509_st* native() const { return native_.get(); }
  const std::string& pem() const { return pem_; }
  absl::Time not_before() const { return not_before_; }
  absl::Time not_after() const { return not_after_; }

  // Its subject, or its first URI if it has none.
  std::string Name() const;
  // Of one attribute of its subject, such as `CN`, in their order.
  std::vector<std::string> SubjectValues(const char* attribute) const;
  bool IsSelfSigned() const;

  // Ok if `now` is within its validity. Otherwise the error has both times.
  absl::Status CheckTime(absl::Time now) const;

  bool operator==(const Certificate& other) const { return pem_ == other.pem_; }

 private:
  Certificate() = default;

  std::shared_ptr<x509_st> native_;
  std::string pem_;
  absl::Time not_before_;
  absl::Time not_after_;
};

using Certificates = std::vector<Certificate>;

// At least one. Text between the PEM blocks is ignored.
absl::StatusOr<Certificates> ParseCertificates(absl::string_view pem);
std::string ToPem(const Certificates& certificates);

// Verifies `chain`, whose leaf comes first, for both ends of a TLS connection. Returns the path
// from the leaf to the one of `roots` on which it rests.
absl::StatusOr<Certificates> Verify(const Certificates& chain, const Certificates& roots,
                                    absl::Time now);

// Verifies `chain` as a TLS client's. Each of `authorities` is trusted, be it a root or not.
absl::Status VerifyClient(const Certificates& chain, const Certificates& authorities,
                          absl::Time now);

// When the first of them expires.
absl::Time ExpiryOf(const Certificates& certificates);

// As in `2030-01-31T12:00:00Z`.
std::string Timestamp(absl::Time time);

}  // namespace outrider::x509
