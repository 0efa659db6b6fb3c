#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "proxy/tls/anchors.h"
#include "proxy/tls/peer_identity.h"
#include "proxy/tls/trust.h"

namespace outrider::tls {

// A peer whose certificates a handshake has verified, kept so that they can be verified again.
// Thread-safe.
class VerifiedPeer {
 public:
  struct Facts {
    // The leaf and then the rest, in DER, which takes a fraction of what OpenSSL's objects do.
    std::string presented;
    std::string server_name;                      // Empty for a client.
    std::optional<PeerIdentity> client_identity;  // Empty for a server.
    int security_level = 0;
  };

  // `trust` outlives this.
  VerifiedPeer(const Trust& trust, Facts facts, const CertificationPath& path)
      : trust_(trust), facts_(std::move(facts)), path_(path) {}

  const PeerIdentity* client_identity() const {
    return facts_.client_identity ? &*facts_.client_identity : nullptr;
  }

  // Whether both were verified for one server name, or are clients with the same names.
  bool HasNamesOf(const VerifiedPeer& other) const;

  // The Unix time at which its chain expires, or zero if a handshake would refuse it now. It
  // verifies again only when that time has come or the trust has changed.
  int64_t TrustedUntil();

 private:
  bool IsJudged() const;
  bool Passes(const Trust::View& view);

  const Trust& trust_;
  const Facts facts_;
  std::atomic<uint64_t> judged_version_ = 0;
  std::atomic<int64_t> trusted_until_ = 0;

  std::mutex mutex_;  // Guards the path, and has one thread judge for all.
  CertificationPath path_;
};

}  // namespace outrider::tls
