#include "proxy/tls/evidence.h"

#include <cstring>

namespace outrider::tls {
namespace {

// A ticket must fit in 64 KiB. Those beyond this could only matter once the CA file has changed.
constexpr size_t kMaxIntermediatesSize = size_t{16} << 10;

}  // namespace

std::optional<Evidence> Evidence::Of(const SSL* ssl) {
  if (SSL_session_reused(ssl) == 1) return FromTicket(SSL_get0_session(ssl));
  const Certificates* verified = SSL_get0_verified_chain(ssl);
  if (verified == nullptr) return std::nullopt;
  Evidence evidence = {.path = CertificationPath::Of(*verified)};
  // Only a client finds the leaf in this list (SSL_get_peer_cert_chain(3)).
  const Certificates* sent = SSL_get_peer_cert_chain(ssl);
  for (int i = SSL_is_server(ssl) == 1 ? 0 : 1; i < sk_X509_num(sent); ++i) {
    const std::string der = ToDer(*sk_X509_value(sent, i));
    if (evidence.intermediates.size() + der.size() > kMaxIntermediatesSize) break;
    evidence.intermediates += der;
  }
  return evidence;
}

// No other process can open our tickets, so the path goes into them as it lies in memory.
std::optional<Evidence> Evidence::FromTicket(SSL_SESSION* session) {
  void* data = nullptr;
  size_t size = 0;
  SSL_SESSION_get0_ticket_appdata(session, &data, &size);
  if (size < sizeof path) return std::nullopt;
  Evidence evidence;
  std::memcpy(&evidence.path, data, sizeof path);
  evidence.intermediates.assign(static_cast<const char*>(data) + sizeof path, size - sizeof path);
  return evidence;
}

bool Evidence::PutInTicket(SSL_SESSION* session) const {
  const std::string data =
      std::string(reinterpret_cast<const char*>(&path), sizeof path) + intermediates;
  return SSL_SESSION_set1_ticket_appdata(session, data.data(), data.size()) == 1;
}

}  // namespace outrider::tls
