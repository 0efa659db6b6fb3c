// Diagnostics: one logfmt line per event, on standard error. Safe from any thread, and no caller
// waits for the reader of a pipe, a socket or a terminal: such lines pass through a queue.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace outrider {

enum class Severity : uint8_t { kDebug, kInfo, kWarning, kError };

using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Lines that do not fit are dropped, and a later line says how many.
inline constexpr size_t kLogQueueSize = size_t{1} << 20;

// Events below `least` are not written.
void SetLogThreshold(Severity least);

// Values are quoted and escaped where they need it, so they may hold anything.
void Log(Severity severity, std::string_view message, LogFields fields = {});

// For events that peers can cause. Each thread writes at most ten a second.
void LogThrottled(Severity severity, std::string_view message, LogFields fields = {});

// Returns once the queue has been written, or after `patience`. An exit loses what is still in it.
void FlushLog(std::chrono::milliseconds patience);

}  // namespace outrider
