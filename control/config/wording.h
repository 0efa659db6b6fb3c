// The parts of an error message that speak of the user's own text.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace outrider::config {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// `status` with "SUBJECT: " before its message, unless it is OK.
absl::Status About(absl::string_view subject, const absl::Status& status);

// In double quotes, escaped, and cut short if it is long.
std::string Quoted(absl::string_view text);

// What to append to an error about an unknown `word`: `; did you mean "NEAREST"?`, or a list of the
// names if none is near and they are few, or else nothing.
std::string Suggestion(absl::string_view word, const std::vector<std::string>& names);

}  // namespace outrider::config
