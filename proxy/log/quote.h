#pragma once

#include <string>
#include <string_view>

namespace outrider {

// Appends `text` as a JSON string. A byte outside printable ASCII becomes \u00XX, so the result is
// one line of valid JSON whatever the bytes were.
void AppendQuoted(std::string& out, std::string_view text);

}  // namespace outrider
