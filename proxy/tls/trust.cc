#include "proxy/tls/trust.h"

#include <optional>
#include <utility>

#include "proxy/tls/evidence.h"
#include "proxy/tls/peer_identity.h"
#include "proxy/tls/verified_peer.h"

namespace outrider::tls {

std::shared_ptr<const Anchors> Trust::AnchorsFor(const Terms& terms, uint64_t serial) {
  const std::scoped_lock lock(mutex_);
  if (serial > serial_) Shift(terms, serial);
  return view_.anchors;
}

void Trust::OnReading(const Terms& terms, uint64_t serial) {
  const std::scoped_lock lock(mutex_);
  if (serial >= serial_) Shift(terms, serial);
}

void Trust::Shift(const Terms& terms, uint64_t serial) {
  const std::shared_ptr<const Anchors> anchors = terms.authorities->current();
  const bool same_terms = std::exchange(serial_, serial) == serial;
  if (same_terms && anchors == view_.anchors && anchors == view_.earlier_anchors) return;
  view_ = {.version = view_.version + 1,
           .anchors = anchors,
           .earlier_anchors = view_.anchors != nullptr ? view_.anchors : anchors,
           .allowed_servers = terms.allowed_servers};
  version_.store(view_.version, std::memory_order_relaxed);
}

Trust::View Trust::view() const {
  const std::scoped_lock lock(mutex_);
  return view_;
}

std::shared_ptr<VerifiedPeer> Trust::Admit(const SSL* ssl, const std::string& server_name) {
  const X509* leaf = SSL_get0_peer_certificate(ssl);
  const std::optional<Evidence> evidence = Evidence::Of(ssl);
  if (leaf == nullptr || !evidence) return nullptr;
  VerifiedPeer::Facts facts = {.presented = ToDer(*leaf) + evidence->intermediates,
                               .server_name = server_name,
                               .security_level = SSL_get_security_level(ssl)};
  const Sha256 key = Sha256Of(server_name + '\0' + facts.presented);
  // Destroying a peer takes the lock, so this pointer must outlive the lock's scope.
  std::shared_ptr<VerifiedPeer> known;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = peers_.find(key); found != peers_.end()) known = found->second.lock();
  }
  if (known != nullptr && known->TrustedUntil() == evidence->path.expiry) return known;

  if (server_name.empty()) {
    facts.client_identity = PeerIdentity::Of(*leaf);
    if (!facts.client_identity) return nullptr;
  }
  std::shared_ptr<VerifiedPeer> peer(new VerifiedPeer(*this, std::move(facts), evidence->path),
                                     [trust = shared_from_this(), key](const VerifiedPeer* last) {
                                       trust->Forget(key);
                                       delete last;
                                     });
  const std::scoped_lock lock(mutex_);
  peers_[key] = peer;
  return peer;
}

void Trust::Forget(const Sha256& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(key);
  if (found != peers_.end() && found->second.expired()) peers_.erase(found);
}

}  // namespace outrider::tls
