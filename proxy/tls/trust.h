// Whom one listener or upstream trusts now, and the peers that it has trusted so far.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proxy/tls/anchors.h"
#include "proxy/tls/openssl.h"

namespace outrider::tls {

class VerifiedPeer;

// It passes from one set of credentials to the next, so that a change of config reaches the
// connections that earlier credentials made. Thread-safe.
class Trust : public std::enable_shared_from_this<Trust> {
 public:
  // What one set of credentials asks of a peer.
  struct Terms {
    std::shared_ptr<Reloader<const Anchors>> authorities;
    std::vector<std::string> allowed_servers;
  };

  struct View {
    uint64_t version = 0;
    std::shared_ptr<const Anchors> anchors;
    // Those of the reading before. A CA file may be read while it is half written, and a cut cannot
    // be taken back, so a peer loses trust only when two readings in a row refuse it.
    std::shared_ptr<const Anchors> earlier_anchors;
    std::vector<std::string> allowed_servers;
  };

  // Both adopt the caller's terms, unless credentials with a higher `serial` have called. The first
  // is for each handshake, and the second follows each reading of the CA file.
  std::shared_ptr<const Anchors> AnchorsFor(const Terms& terms, uint64_t serial);
  void OnReading(const Terms& terms, uint64_t serial);

  // Rises whenever the view changes.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  View view() const;

  // The peer that the completed handshake of `ssl` has verified. Connections from one peer share
  // it. `server_name` is empty for a client. Null if OpenSSL fails.
  std::shared_ptr<VerifiedPeer> Admit(const SSL* ssl, const std::string& server_name);

 private:
  void Shift(const Terms& terms, uint64_t serial);
  void Forget(const Sha256& key);

  std::atomic<uint64_t> version_ = 0;

  mutable std::mutex mutex_;  // Guards what follows.
  uint64_t serial_ = 0;
  View view_;
  std::map<Sha256, std::weak_ptr<VerifiedPeer>> peers_;
};

}  // namespace outrider::tls
