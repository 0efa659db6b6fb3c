#pragma once

#include <grpcpp/security/auth_context.h>

#include <chrono>
#include <memory>

#include "absl/status/status.h"
#include "proxy/tls/chain_reviewer.h"

namespace outrider::rpc {

// Whether the certificate at the other end of a gRPC call is still trusted. gRPC verifies it only
// in the handshake, and a connection or a session ticket may outlast the certificate or its CA. One
// thread at a time may use this.
class PeerStanding {
 public:
  // How often a call that goes on is checked.
  static constexpr std::chrono::seconds kReviewPeriod{1};

  // `reviewer` outlives this, and is null if there is no CA file.
  PeerStanding(tls::ChainReviewer* reviewer, std::shared_ptr<const grpc::AuthContext> peer);

  // Ok or Unauthenticated. A peer that showed no certificate has none to lose.
  absl::Status Check();

 private:
  tls::ChainReviewer* const reviewer_;
  const std::shared_ptr<const grpc::AuthContext> peer_;
  tls::ChainReviewer::Basis basis_;
};

}  // namespace outrider::rpc
