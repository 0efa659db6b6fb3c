#include "proxy/http/date.h"

#include <array>

namespace outrider {
namespace {

// The names are English because the process never leaves the C locale.
constexpr std::array kFormats = {"%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT",
                                 "%a %b %d %H:%M:%S %Y"};

}  // namespace

std::string FormatDate(time_t time) {
  tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 48> text;
  return {text.data(), strftime(text.data(), text.size(), kFormats[0], &parts)};
}

std::string_view CurrentDate() {
  thread_local time_t formatted = 0;
  thread_local std::string text;
  if (const time_t now = time(nullptr); now != formatted) {
    formatted = now;
    text = FormatDate(now);
  }
  return text;
}

std::optional<time_t> ParseDate(std::string_view text) {
  const std::string terminated(text);
  for (const char* format : kFormats) {
    tm parts{};
    const char* end = strptime(terminated.c_str(), format, &parts);
    if (end != nullptr && *end == '\0') return timegm(&parts);
  }
  return std::nullopt;
}

}  // namespace outrider
