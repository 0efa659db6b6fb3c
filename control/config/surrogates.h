// JSON escapes a character beyond U+FFFF as a pair of surrogates (RFC 8259 §7), which libyaml
// refuses. Only a parser can tell such an escape from plain text that looks like one. So the text
// is parsed twice, with each masked in two ways that keep every position, and the two readings of a
// scalar differ just where it had one.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace outrider {

// `text`, in UTF-8 or UTF-16, under each of the masks. Empty if it has nothing to mask.
std::optional<std::array<std::string, 2>> MaskSurrogates(absl::string_view text);

// The scalar that has these two readings. Empty if it has half of a pair.
std::optional<std::string> UnmaskSurrogates(absl::string_view first, absl::string_view second);

}  // namespace outrider
