#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace outrider {

// `text` without two spellings that libyaml misreads or refuses: the byte order mark of each file
// that went into a stream, and JSON's escape for a character beyond U+FFFF.
std::string Respell(absl::string_view text);

}  // namespace outrider
