#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"

namespace outrider {

// Carries lines from the workers to a file, on a thread of its own. A worker never waits: a line
// that does not fit in its queue is dropped and counted.
class AccessLog {
 public:
  static constexpr size_t kQueueSize = size_t{1} << 20;

  // Appends to `path`; empty or "-" is standard output.
  static absl::StatusOr<std::unique_ptr<AccessLog>> Open(const std::string& path, size_t queues);

  // Writes what is queued, unless the file takes nothing for two seconds.
  ~AccessLog();

  // `line` ends with a line feed. Only one thread may use each queue.
  void Push(size_t queue, std::string_view line);

  // Has the thread open the path again, as after the file was renamed. Lines go to the old file
  // until that succeeds. Returns false for standard output. Any thread may call.
  bool Reopen();

  uint64_t dropped() const;

 private:
  class Queue;
  class Writer;

  explicit AccessLog(std::shared_ptr<Writer> writer);

  std::shared_ptr<Writer> writer_;  // Shared with the thread, which may have to be left behind.
  std::future<void> finished_;
  std::thread thread_;
};

}  // namespace outrider
