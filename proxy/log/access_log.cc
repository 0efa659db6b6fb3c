#include "proxy/log/access_log.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proxy/log/log.h"
#include "proxy/log/write_all.h"

namespace outrider {
namespace {

// Lines gather for this long, so that a busy worker seldom has to wake the writer.
constexpr auto kGatherTime = std::chrono::milliseconds(5);
constexpr auto kExitPatience = std::chrono::seconds(2);
constexpr mode_t kFileMode = 0640;
constexpr int kFileFlags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC;

}  // namespace

// A ring of whole lines with one producer and one consumer.
class AccessLog::Queue {
 public:
  bool Push(std::string_view line) {
    const size_t end = end_.load(std::memory_order_relaxed);
    if (end - begin_.load(std::memory_order_acquire) + line.size() > kQueueSize) return false;
    const size_t at = end % kQueueSize;
    const size_t first = line.copy(&ring_[at], kQueueSize - at);
    line.copy(ring_.get(), line.size() - first, first);
    end_.store(end + line.size());
    return true;
  }

  std::string TakeAll() {
    const size_t begin = begin_.load(std::memory_order_relaxed);
    const size_t size = end_.load() - begin;
    const size_t at = begin % kQueueSize;
    std::string lines(&ring_[at], std::min(size, kQueueSize - at));
    lines.append(ring_.get(), size - lines.size());
    begin_.store(begin + size, std::memory_order_release);
    return lines;
  }

 private:
  // Its pages cost nothing until they are written.
  std::unique_ptr<char[]> ring_ = std::make_unique_for_overwrite<char[]>(kQueueSize);
  std::atomic<size_t> begin_ = 0;
  std::atomic<size_t> end_ = 0;
};

class AccessLog::Writer {
 public:
  // `path` is empty for standard output.
  Writer(std::string path, int fd, size_t queues)
      : path_(std::move(path)), fd_(fd), queues_(queues) {}
  ~Writer() { close(fd_); }

  void Push(size_t queue, std::string_view line) {
    if (queues_[queue].Push(line)) return Wake();
    dropped_.fetch_add(1, std::memory_order_relaxed);
  }

  bool Reopen() {
    if (path_.empty()) return false;
    reopen_asked_ = true;
    Wake();
    return true;
  }

  void Stop() {
    stopping_ = true;
    Wake();
  }

  void Run() {
    for (bool last = false; !last;) {
      pending_.wait(0);
      std::this_thread::sleep_for(kGatherTime);
      pending_ = 0;
      last = stopping_;
      if (const bool asked = reopen_asked_.exchange(false); asked || reopen_failed_) {
        ReplaceFile(asked);
      }
      for (Queue& queue : queues_) Write(queue.TakeAll());
    }
  }

  uint64_t dropped() const { return dropped_.load(std::memory_order_relaxed); }

 private:
  void Wake() {
    if (pending_ == 0 && pending_.exchange(1) == 0) pending_.notify_one();
  }

  void ReplaceFile(bool say_why_not) {
    // Without O_NONBLOCK, a FIFO would wait for a reader.
    const int fd = open(path_.c_str(), kFileFlags | O_NONBLOCK, kFileMode);
    reopen_failed_ = fd < 0;
    if (!reopen_failed_) {
      if (mid_line_) WriteSome("\n");
      close(std::exchange(fd_, fd));
      Log(Severity::kInfo, "access log reopened", {{"path", path_}});
    } else if (say_why_not) {
      const std::string cause = std::generic_category().message(errno);
      Log(Severity::kError, "cannot reopen the access log; writing to the old file for now",
          {{"path", path_}, {"error", cause}});
    }
  }

  void Write(std::string_view lines) {
    // A failed write may have left half a line, which must not spoil the next.
    if (mid_line_ && !lines.empty()) WriteSome("\n");
    const std::string_view lost = mid_line_ ? lines : WriteSome(lines);
    dropped_.fetch_add(std::ranges::count(lost, '\n'), std::memory_order_relaxed);
  }

  // Returns what an error left unwritten.
  std::string_view WriteSome(std::string_view text) {
    const std::string_view rest = WriteAll(fd_, text);
    if (rest.size() < text.size()) mid_line_ = text[text.size() - rest.size() - 1] != '\n';
    return rest;
  }

  const std::string path_;
  int fd_;
  bool reopen_failed_ = false;
  bool mid_line_ = false;
  std::vector<Queue> queues_;
  std::atomic<int> pending_ = 0;  // An int, since that is what a futex waits on.
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> reopen_asked_ = false;
  std::atomic<uint64_t> dropped_ = 0;
};

absl::StatusOr<std::unique_ptr<AccessLog>> AccessLog::Open(const std::string& path, size_t queues) {
  const std::string file = path == "-" ? "" : path;
  const int fd = file.empty() ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(file.c_str(), kFileFlags, kFileMode);
  if (fd < 0) {
    const std::string cause = std::generic_category().message(errno);
    return absl::InvalidArgumentError(
        absl::StrCat("cannot open the access log ", path, ": ", cause));
  }
  return std::unique_ptr<AccessLog>(new AccessLog(std::make_shared<Writer>(file, fd, queues)));
}

AccessLog::AccessLog(std::shared_ptr<Writer> writer) : writer_(std::move(writer)) {
  std::packaged_task<void()> run([writer = writer_] { writer->Run(); });
  finished_ = run.get_future();
  thread_ = std::thread(std::move(run));
  pthread_setname_np(thread_.native_handle(), "access-log");
}

AccessLog::~AccessLog() {
  writer_->Stop();
  if (finished_.wait_for(kExitPatience) == std::future_status::ready) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void AccessLog::Push(size_t queue, std::string_view line) { writer_->Push(queue, line); }

bool AccessLog::Reopen() { return writer_->Reopen(); }

uint64_t AccessLog::dropped() const { return writer_->dropped(); }

}  // namespace outrider
