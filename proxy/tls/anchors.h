#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "proxy/tls/openssl.h"
#include "proxy/tls/reloader.h"

namespace outrider::tls {

// What the trust in a verified chain rests on (RFC 5280 §6.1).
struct CertificationPath {
  // From the leaf to the trust anchor.
  static CertificationPath Of(const Certificates& chain);

  int64_t expiry = 0;  // The Unix time at which the first of its certificates expires.
  Sha256 anchor = {};
};

// The certificates that are trusted, as a CA file held them at one moment. Thread-safe.
class Anchors {
 public:
  enum class Role : bool { kClient, kServer };

  // Follows the file at `path`, or the system's trust store if that is empty.
  static absl::StatusOr<std::shared_ptr<Reloader<const Anchors>>> Follow(
      const std::string& path, const PemSupplier& supplier = nullptr);

  // Has the handshake of `ssl` verify its peer against these. False if OpenSSL fails.
  [[nodiscard]] bool Require(SSL* ssl) const;

  // If this thread's last such handshake refused a certificate for its dates: ` (…)` with those and
  // the time here, which is what shows a wrong clock. Otherwise empty.
  static std::string TakeTimesOfRefusal();

  // Whether the path's anchor is known to be among these. It costs far less than `Verify`.
  bool Hold(const CertificationPath& path) const { return digests_.contains(path.anchor); }

  // Verifies a peer as a handshake would now, but for its name. `presented` begins with the leaf.
  std::optional<CertificationPath> Verify(Certificates& presented, Role role,
                                          int security_level) const;

 private:
  Anchors() = default;

  static absl::StatusOr<std::shared_ptr<const Anchors>> Load(PemFiles& files,
                                                             const std::string& path);

  const Owned<X509_STORE> store_{X509_STORE_new()};
  std::set<Sha256> digests_;
  Owned<Certificates> listed_;  // Null for the system's.
  Sha256 file_digest_ = {};
};

}  // namespace outrider::tls
