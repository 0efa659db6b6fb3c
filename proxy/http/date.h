// HTTP-date (RFC 9110 §5.6.7).
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace outrider {

std::string FormatDate(time_t time);

// Now. The view lasts until this thread's next call.
std::string_view CurrentDate();

// In any of the three formats.
std::optional<time_t> ParseDate(std::string_view text);

}  // namespace outrider
