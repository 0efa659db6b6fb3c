#include "proxy/log/log.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "proxy/log/quote.h"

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

}  // namespace

void SetLogThreshold(Severity least) { threshold.store(least, std::memory_order_relaxed); }

void Log(Severity severity, std::string_view message, LogFields fields) {
  if (!Enabled(severity)) return;
  std::string line =
      absl::FormatTime("time=%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  AppendField(line, "level", kSeverityNames[static_cast<size_t>(severity)]);
  AppendField(line, "msg", message);
  for (const auto& [name, value] : fields) AppendField(line, name, value);
  line += '\n';
  // Not stdio, whose lock a thread blocked in a write would hold against the workers.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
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
  pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) == 1) Log(severity, message, fields);
}

}  // namespace outrider
