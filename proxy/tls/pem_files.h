#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "proxy/config/tls_settings.h"
#include "proxy/tls/openssl.h"
#include "proxy/tls/pem_supplier.h"

namespace outrider::tls {

struct KeyPair {
  Owned<X509> leaf;
  Owned<Certificates> chain;
  Owned<EVP_PKEY> key;
};

// What some PEM files held at one moment. Errors name the file and never quote it.
class PemFiles {
 public:
  static constexpr size_t kMaxFileSize = size_t{4} << 20;

  // With a `supplier`, its texts take the place of the disk.
  explicit PemFiles(const PemSupplier& supplier);
  PemFiles(const PemFiles&) = delete;
  PemFiles& operator=(const PemFiles&) = delete;
  ~PemFiles();

  absl::Status Read(const std::string& path);

  // The rest take paths that were read.
  Sha256 Digest(const std::string& path) const;
  absl::StatusOr<Owned<Certificates>> ParseCertificates(const std::string& path);
  absl::StatusOr<KeyPair> ParseKeyPair(const KeyPairFiles& paths);

  // For each file parsed, the Unix time at which the first of its certificates expires.
  const std::map<std::string, int64_t>& expiries() const { return expiries_; }

 private:
  Owned<BIO> Open(const std::string& path) const;
  absl::StatusOr<Owned<EVP_PKEY>> ParseKey(const std::string& path) const;

  const bool supplied_;
  std::map<std::string, std::string> contents_;
  std::map<std::string, int64_t> expiries_;
};

}  // namespace outrider::tls
