// From the plain data that the proxy reports to the messages of api/control.proto.
#pragma once

#include "api/control.pb.h"
#include "api/plain_options.h"
#include "proxy/listener/drain.h"
#include "proxy/server/reports.h"

namespace outrider::sidecar {

using outrider::ToMessage;  // For a Duration, which the overloads below would hide.

v1::DrainPhase ToMessage(listener::DrainPhase phase);
v1::DrainResponse ToMessage(const listener::DrainProgress& progress);
v1::ListenerState ToMessage(const server::ListenerStatus& listener);
v1::Connection ToMessage(const listener::ConnectionInfo& connection);
v1::EndpointState ToMessage(const server::EndpointInfo& endpoint);

}  // namespace outrider::sidecar
