#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "proxy/event/timer.h"
#include "proxy/http/server_connection.h"
#include "proxy/net/io_context.h"

namespace outrider::server {

// What the workers' guards share.
struct ProcessMemory {
  const int64_t default_limit;
  const int64_t workers;
  std::atomic<int64_t> held = 0;
};

// Keeps one worker's part of `buffer.memory_limit`. It gives the worker's BufferLender its sum,
// which normally keeps the process well under the limit. Near the limit it marks memory as tight.
// Past it, or after `http.stall_timeout` near it, it fails the streams that hold most.
class MemoryGuard {
 public:
  using ForEachConnection = std::function<void(absl::FunctionRef<void(ServerConnection&)>)>;

  MemoryGuard(IoContext& io, ProcessMemory& process, ForEachConnection for_each_connection);

  // Catches up with the kernel and with the other workers. To be called a few times a second.
  void Tick();

 private:
  int64_t limit() const;
  void Measure();
  void Review();
  int64_t Excess() const;
  void RunRound();
  void Shed(int64_t excess);

  IoContext& io_;
  ProcessMemory& process_;
  const ForEachConnection for_each_connection_;
  Timer shed_timer_;
  MonotonicTime tight_since_ = kNever;
  MonotonicTime next_shed_;
};

}  // namespace outrider::server
