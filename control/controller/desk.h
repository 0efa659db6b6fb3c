#pragma once

#include <grpcpp/server_context.h>

#include <functional>

#include "absl/status/statusor.h"
#include "control/controller/certifier.h"
#include "control/controller/controller.h"
#include "control/controller/fair_queue.h"
#include "control/controller/stream_watch.h"
#include "control/rpc/grpc_server.h"

namespace outrider::controller {

inline discovery::PodReference PodOf(const Gate::SidecarIdentity& sidecar) {
  return {{sidecar.its_namespace, sidecar.name}, sidecar.pod_uid};
}

// What all of a FleetServer's calls share.
struct Desk {
  Caller CallerOf(const grpc::ServerContextBase& context) const;

  // Has `work` done away from gRPC's callbacks, which must not block. Each host has a lane for each
  // `kind` of work.
  absl::Status Defer(const grpc::ServerContextBase& call, const char* kind,
                     std::function<void()> work);

  // Checks a sidecar's credentials, which may wait for Kubernetes, and adds its stream to
  // `streams`.
  absl::StatusOr<Gate::SidecarIdentity> AdmitStream(grpc::CallbackServerContext& stream);

  Controller& controller;
  Certifier* certifier;  // Null without a mesh.
  rpc::GrpcServer& server;
  StreamWatch streams;
  FairQueue queue;
};

}  // namespace outrider::controller
