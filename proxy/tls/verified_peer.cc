#include "proxy/tls/verified_peer.h"

#include <ctime>
#include <optional>

#include "proxy/tls/server_names.h"

namespace outrider::tls {

bool VerifiedPeer::HasNamesOf(const VerifiedPeer& other) const {
  const PeerIdentity* mine = client_identity();
  const PeerIdentity* theirs = other.client_identity();
  if (mine == nullptr || theirs == nullptr) return facts_.server_name == other.facts_.server_name;
  return !mine->uris.empty() && mine->uris == theirs->uris && mine->dns_names == theirs->dns_names;
}

int64_t VerifiedPeer::TrustedUntil() {
  if (IsJudged()) return trusted_until_;
  const std::scoped_lock lock(mutex_);
  if (IsJudged()) return trusted_until_;
  const Trust::View view = trust_.view();
  trusted_until_ = Passes(view) ? path_.expiry : 0;
  judged_version_ = view.version;
  return trusted_until_;
}

bool VerifiedPeer::IsJudged() const {
  if (judged_version_ != trust_.version()) return false;
  const int64_t until = trusted_until_;
  return until == 0 || std::time(nullptr) < until;
}

bool VerifiedPeer::Passes(const Trust::View& view) {
  const bool is_client = facts_.server_name.empty();
  const bool path_holds = std::time(nullptr) < path_.expiry &&
                          (view.anchors->Hold(path_) || view.earlier_anchors->Hold(path_));
  if (path_holds && is_client) return true;
  const Owned<Certificates> presented = FromDer(facts_.presented);
  X509* leaf = sk_X509_value(presented.get(), 0);
  if (leaf == nullptr) return false;
  if (!is_client && !IsExpectedServer(*leaf, view.allowed_servers, facts_.server_name)) {
    return false;
  }
  if (path_holds) return true;
  // There may be another path, as when a CA has been renewed with the same key.
  const Anchors::Role role = is_client ? Anchors::Role::kClient : Anchors::Role::kServer;
  std::optional<CertificationPath> path =
      view.anchors->Verify(*presented, role, facts_.security_level);
  if (!path && view.earlier_anchors != view.anchors) {
    path = view.earlier_anchors->Verify(*presented, role, facts_.security_level);
  }
  if (path) path_ = *path;
  return path.has_value();
}

}  // namespace outrider::tls
