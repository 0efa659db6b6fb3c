#include "control/sidecar/report_messages.h"

#include <array>
#include <string>

#include "api/plain_options.h"

namespace outrider::sidecar {

v1::DrainPhase ToMessage(listener::DrainPhase phase) {
  constexpr std::array kPhases = {v1::DRAIN_PHASE_SERVING, v1::DRAIN_PHASE_LAME_DUCK,
                                  v1::DRAIN_PHASE_CLOSING, v1::DRAIN_PHASE_DRAINED};
  return kPhases.at(static_cast<size_t>(phase));
}

v1::DrainResponse ToMessage(const listener::DrainProgress& progress) {
  v1::DrainResponse message;
  message.set_phase(ToMessage(progress.phase));
  message.set_open_connections(progress.open_connections);
  message.set_active_requests(progress.active_requests);
  message.set_finished_requests(progress.finished_requests);
  message.set_cut_requests(progress.cut_requests);
  return message;
}

v1::ListenerState ToMessage(const server::ListenerStatus& listener) {
  v1::ListenerState message;
  message.set_name(listener.name);
  message.set_address(listener.address);
  message.set_tls(listener.tls);
  message.set_phase(ToMessage(listener.phase));
  message.set_connections(listener.connections);
  message.set_active_requests(listener.active_requests);
  return message;
}

v1::Connection ToMessage(const listener::ConnectionInfo& connection) {
  v1::Connection message;
  message.set_id(connection.id);
  message.set_listener(connection.listener);
  message.set_peer(connection.peer);
  message.set_protocol(std::string(connection.protocol));
  message.set_tls(connection.tls);
  message.set_draining(connection.draining);
  message.set_worker(connection.worker);
  message.set_streams(connection.streams);
  message.set_read_size(connection.read_size);
  *message.mutable_age() = ToMessage(connection.age);
  return message;
}

v1::EndpointState ToMessage(const server::EndpointInfo& endpoint) {
  v1::EndpointState message;
  message.set_upstream(endpoint.upstream);
  message.set_url(endpoint.url);
  message.set_address(endpoint.address);
  message.set_health(std::string(endpoint.health));
  message.set_active_requests(endpoint.active_requests);
  message.set_requests(endpoint.requests);
  message.set_failures(endpoint.failures);
  message.set_last_error(endpoint.last_error);
  return message;
}

}  // namespace outrider::sidecar
