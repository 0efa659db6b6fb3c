// Diagnostics: one logfmt line per event, on standard error. Safe from any thread.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace outrider {

enum class Severity : uint8_t { kDebug, kInfo, kWarning, kError };

using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Events below `least` are not written.
void SetLogThreshold(Severity least);

// Values are quoted and escaped where they need it, so they may hold anything.
void Log(Severity severity, std::string_view message, LogFields fields = {});

// For events that peers can cause. Each thread writes at most ten a second, and drops a line
// rather than wait for a reader of standard error that has stalled.
void LogThrottled(Severity severity, std::string_view message, LogFields fields = {});

}  // namespace outrider
