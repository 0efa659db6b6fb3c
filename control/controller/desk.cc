#include "control/controller/desk.h"

#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "control/rpc/grpc_setup.h"

namespace outrider::controller {

Caller CallerOf(const grpc::ServerContextBase& context) {
  Caller caller = {.author = rpc::AuthorOf(context)};
  for (const grpc::string_ref& name : context.auth_context()->GetPeerIdentity()) {
    caller.names.emplace_back(name.begin(), name.end());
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
