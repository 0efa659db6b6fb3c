#include "control/controller/stream_watch.h"

#include <utility>

#include "control/process/sleep.h"
#include "control/rpc/grpc_setup.h"
#include "proxy/log/log.h"

namespace outrider::controller {

StreamWatch::StreamWatch()
    : thread_([this](const std::stop_token& stop) {
        while (process::SleepFor(rpc::PeerStanding::kReviewPeriod, stop)) Review();
      }) {}

void StreamWatch::Add(grpc::ServerContextBase& stream, rpc::PeerStanding standing) {
  const std::lock_guard lock(mutex_);
  streams_.emplace(&stream, std::move(standing));
}

void StreamWatch::Remove(grpc::ServerContextBase& stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(&stream);
}

// The lock keeps a stream from finishing meanwhile. gRPC runs its reactions on other threads.
void StreamWatch::Review() {
  const std::lock_guard lock(mutex_);
  for (auto& [stream, standing] : streams_) {
    if (standing.Check().ok()) continue;
    LogThrottled(Severity::kInfo, "ending a stream whose certificate is no longer trusted",
                 {{"peer", rpc::PeerOf(*stream)}});
    stream->TryCancel();
  }
}

}  // namespace outrider::controller
