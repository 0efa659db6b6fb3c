#include "proxy/tunnel/byte_connections.h"

#include <cerrno>

namespace outrider {

std::optional<Duration> ByteServerConnection::TimeAllowed(DrainStage stage) const {
  if (stage != DrainStage::kClosing) return std::nullopt;
  return transport_.io().options.http1.shutdown_timeout;
}

void ByteServerConnection::Cut() {
  Fail(Failure::CutByDrain());
  transport_.Shutdown();
}

void ByteServerConnection::VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const {
  visit(1, held() + held_by_handler());
}

void ByteServerConnection::Shed(uint32_t /*stream*/) {
  Fail(Failure::ShortOfMemory());
  transport_.Reset();
}

void ByteServerConnection::OnClosed() {
  Fail(Failure::ClientLost(/*stalled=*/transport_.error() == ETIMEDOUT));
  host_.OnConnectionClosed();
}

void ByteClientConnection::OnClosed() {
  Fail(Failure::Terminated("the application's connection broke"));
  owner_.OnConnectionClosed();
}

}  // namespace outrider
