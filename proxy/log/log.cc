#include "proxy/log/log.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "proxy/log/quote.h"
#include "proxy/log/write_all.h"

namespace outrider {
namespace {

constexpr int kThrottledLinesPerSecond = 10;
constexpr std::array<std::string_view, 4> kSeverityNames = {"debug", "info", "warning", "error"};

std::atomic<Severity> threshold = Severity::kInfo;

void AppendField(std::string& line, std::string_view name, std::string_view value) {
  line.append(" ").append(name).append("=");
  const auto plain = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '='; };
  if (!value.empty() && std::ranges::all_of(value, plain)) {
    line += value;
  } else {
    AppendQuoted(line, value);
  }
}

bool Enabled(Severity severity) { return severity >= threshold.load(std::memory_order_relaxed); }

std::string FormatLine(Severity severity, std::string_view message, LogFields fields) {
  std::string line =
      absl::FormatTime("time=%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  AppendField(line, "level", kSeverityNames[static_cast<size_t>(severity)]);
  AppendField(line, "msg", message);
  for (const auto& [name, value] : fields) AppendField(line, name, value);
  return line + '\n';
}

// Lines on their way to standard error, and the one thread that waits for its reader.
class LineQueue {
 public:
  // It is never destroyed, since its thread may be waiting when the process exits.
  static LineQueue& Get() {
    static auto* const queue = new LineQueue;
    return *queue;
  }

  void Push(std::string line) {
    const std::lock_guard lock(mutex_);
    // After one is dropped, so are all until the queue is empty, so that there is a single gap.
    if (dropped_ > 0 || (bytes_ > 0 && bytes_ + line.size() > kLogQueueSize)) {
      ++dropped_;
    } else {
      Append(std::move(line));
    }
    // Unlike std::thread, this survives a limit on threads, and the next line tries again.
    pthread_t thread = {};
    if (!has_thread_ && pthread_create(&thread, nullptr, Run, this) == 0) {
      has_thread_ = true;
      pthread_detach(thread);
    }
    changed_.notify_all();
  }

  void Flush(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [this] { return lines_.empty(); });
  }

 private:
  static void* Run(void* self) {
    pthread_setname_np(pthread_self(), "log");
    while (true) static_cast<LineQueue*>(self)->WriteFirst();
  }

  void Append(std::string line) {
    bytes_ += line.size();
    lines_.push_back(std::move(line));
  }

  // A line to each write, so that a pipe keeps it whole among those of other writers.
  void WriteFirst() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !lines_.empty(); });
    const std::string line = std::move(lines_.front());
    lock.unlock();
    WriteAll(STDERR_FILENO, line);
    lock.lock();
    bytes_ -= line.size();
    lines_.pop_front();
    if (lines_.empty() && dropped_ > 0) {
      Append(FormatLine(Severity::kError, "lines were dropped while standard error was not read",
                        {{"count", std::to_string(std::exchange(dropped_, 0))}}));
    }
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;  // The first stays while it is written.
  size_t bytes_ = 0;
  uint64_t dropped_ = 0;
  bool has_thread_ = false;
};

}  // namespace

void SetLogThreshold(Severity least) { threshold.store(least, std::memory_order_relaxed); }

void Log(Severity severity, std::string_view message, LogFields fields) {
  if (!Enabled(severity)) return;
  std::string line = FormatLine(severity, message, fields);
  // A file has no reader to wait for, and so has each line at once, even if a crash follows.
  if (struct stat output = {}; fstat(STDERR_FILENO, &output) == 0 && S_ISREG(output.st_mode)) {
    WriteAll(STDERR_FILENO, line);
  } else {
    LineQueue::Get().Push(std::move(line));
  }
}

void LogThrottled(Severity severity, std::string_view message, LogFields fields) {
  if (!Enabled(severity)) return;
  thread_local std::chrono::steady_clock::time_point period_end;
  thread_local int lines = 0;
  if (const auto now = std::chrono::steady_clock::now(); now >= period_end) {
    period_end = now + std::chrono::seconds(1);
    lines = 0;
  }
  if (lines == kThrottledLinesPerSecond) return;
  ++lines;
  Log(severity, message, fields);
}

void FlushLog(std::chrono::milliseconds patience) { LineQueue::Get().Flush(patience); }

}  // namespace outrider
