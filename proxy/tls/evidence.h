#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "proxy/tls/anchors.h"
#include "proxy/tls/openssl.h"

namespace outrider::tls {

// How long before its chain expires a peer is asked to make a new handshake, in which it can show
// a renewed certificate.
inline constexpr std::chrono::seconds kExpiryNotice = std::chrono::minutes(5);

// What a handshake has shown of its peer, besides the leaf. A resumed handshake verifies nothing,
// and OpenSSL's tickets hold only the leaf, so ours carry this too.
struct Evidence {
  // Of a handshake whose peer is verified, or of the ticket that it resumed.
  static std::optional<Evidence> Of(const SSL* ssl);

  static std::optional<Evidence> FromTicket(SSL_SESSION* session);
  [[nodiscard]] bool PutInTicket(SSL_SESSION* session) const;

  CertificationPath path;
  std::string intermediates;  // The others that the peer sent, in DER, end to end.
};

}  // namespace outrider::tls
