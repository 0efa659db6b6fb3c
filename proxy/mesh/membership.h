#pragma once

#include <functional>

#include "proxy/config/ip.h"
#include "proxy/config/mesh.h"
#include "proxy/mesh/directory.h"
#include "proxy/mesh/own_credentials.h"
#include "proxy/mesh/upstreams.h"
#include "proxy/tls/session.h"

namespace outrider::mesh {

// What all the workers of a meshed proxy share. It outlives them.
struct Membership {
  const CapturePorts ports;
  // Tells every worker that the sidecar at that address has shown a renewed certificate.
  const std::function<void(const Ip&, const tls::Proof&)> spread_proof;
  Directory directory;
  Upstreams upstreams;
  OwnCredentials credentials;
};

}  // namespace outrider::mesh
