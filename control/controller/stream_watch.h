#pragma once

#include <grpcpp/server_context.h>

#include <map>
#include <mutex>
#include <thread>

#include "control/rpc/peer_standing.h"

namespace outrider::controller {

// Cancels each stream whose client's certificate is no longer trusted. Thread-safe.
class StreamWatch {
 public:
  StreamWatch();

  void Add(grpc::ServerContextBase& stream, rpc::PeerStanding standing);
  // Before the stream finishes. It need not have been added.
  void Remove(grpc::ServerContextBase& stream);

 private:
  void Review();

  std::mutex mutex_;
  std::map<grpc::ServerContextBase*, rpc::PeerStanding> streams_;
  std::jthread thread_;
};

}  // namespace outrider::controller
