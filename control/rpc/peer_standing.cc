#include "control/rpc/peer_standing.h"

#include <grpc/grpc_security_constants.h>

#include <string>
#include <utility>

namespace outrider::rpc {

PeerStanding::PeerStanding(tls::ChainReviewer* reviewer,
                           std::shared_ptr<const grpc::AuthContext> peer)
    : reviewer_(reviewer), peer_(std::move(peer)) {}

absl::Status PeerStanding::Check() {
  if (reviewer_ == nullptr || peer_->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty()) {
    return absl::OkStatus();
  }
  const auto pem = [this] {
    std::string text;
    for (const char* name :
         {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
      for (const grpc::string_ref& part : peer_->FindPropertyValues(name)) {
        text.append(part.begin(), part.end());
      }
    }
    return text;
  };
  if (reviewer_->Trusts(pem, basis_)) return absl::OkStatus();
  return absl::UnauthenticatedError(
      "the connection's certificate has expired, or its CA is no longer trusted");
}

}  // namespace outrider::rpc
