#include "control/controller/desk.h"

#include <grpc/grpc_security_constants.h>

#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "control/rpc/grpc_setup.h"

namespace outrider::controller {

Caller Desk::CallerOf(const grpc::ServerContextBase& context) const {
  Caller caller = {.author = rpc::AuthorOf(context)};
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  if (server.verifies_clients()) {
    for (const grpc::string_ref& name : peer->GetPeerIdentity()) {
      caller.names.emplace_back(name.begin(), name.end());
    }
  } else {
    caller.author.by = rpc::PeerOf(context);
    // At a server, the second leaves out the first.
    for (const char* part :
         {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
      for (const grpc::string_ref& pem : peer->FindPropertyValues(part)) {
        caller.unverified_chain.append(pem.data(), pem.size());
      }
    }
  }
  const auto field = context.client_metadata().find("authorization");
  if (field != context.client_metadata().end()) {
    caller.token = std::string(absl::StripPrefix(
        absl::string_view(field->second.data(), field->second.size()), "Bearer "));
  }
  return caller;
}

absl::Status Desk::Defer(const grpc::ServerContextBase& call, const char* kind,
                         std::function<void()> work) {
  const std::string peer = rpc::PeerOf(call);
  if (queue.Add(peer.substr(0, peer.rfind(':') + 1) + kind, std::move(work))) return {};
  return absl::ResourceExhaustedError("too many calls from this address are waiting");
}

absl::StatusOr<Gate::SidecarIdentity> Desk::AdmitStream(grpc::CallbackServerContext& stream) {
  if (stream.IsCancelled()) return absl::CancelledError();
  rpc::PeerStanding standing = server.StandingOf(stream);
  if (absl::Status status = standing.Check(); !status.ok()) return status;
  absl::StatusOr<Gate::SidecarIdentity> identity = controller.gate().AdmitSidecar(CallerOf(stream));
  if (identity.ok()) streams.Add(stream, std::move(standing));
  return identity;
}

}  // namespace outrider::controller
