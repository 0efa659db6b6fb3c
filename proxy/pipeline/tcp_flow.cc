#include "proxy/pipeline/tcp_flow.h"

#include <cstdint>

#include "proxy/pipeline/tcp_listeners.h"

namespace outrider::pipeline {

void TcpFlow::Connect(const Address& local) {
  route_ = &routes_->routes.front();
  stream_.Switch(*this, Protocol::kTcp);
  if (const std::optional<Failure> refusal = AdmitCaller()) return OnFailure(*refusal);
  upstream::Cluster& cluster = route_->NextCluster();
  if (routes_->tcp_listeners->LeadBack(local, cluster)) {
    return OnFailure(
        {ErrorType::kProxyLoopDetected, 502, "an endpoint leads back to the listener"});
  }
  dialer_.emplace(cluster, *this).Dispatch();
}

void TcpFlow::Dialer::Use(ClientConnection& connection) {
  OpenStream(connection, flow_);
  flow_.End(nullptr);
  flow_.client_.OpenTunnel({flow_.stream_, Release(), *flow_.route_->stats});
}

void TcpFlow::OnFailure(const Failure& failure) {
  if (failure.limit) client_.CountHit(*failure.limit);
  End(&failure);
  client_.OnFlowEnded();
  if (dialer_) dialer_->Leave();
  // A reset is all that TCP has to say it with.
  stream_.Close(kConnectError);
}

void TcpFlow::End(const Failure* failure) {
  Outcome outcome = {.status = failure != nullptr ? failure->status : uint16_t{0},
                     .failure = failure};
  if (dialer_) {
    outcome.upstream = dialer_->cluster().name();
    outcome.endpoint = dialer_->endpoint();
    outcome.failed_tries = dialer_->failed_tries();
  }
  Report(outcome);
}

}  // namespace outrider::pipeline
