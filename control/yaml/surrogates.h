// JSON escapes a character beyond U+FFFF as a pair of surrogates (RFC 8259 §7), which libyaml
// refuses. Only a parser can tell such an escape from plain text that looks like one. So the reader
// parses two copies of the text, in which each \uDxxx has become \uExxx and \uFxxx. No position
// moves, and the two readings of a scalar differ exactly where it had such an escape.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace outrider::yaml {

// `text`, in UTF-8 or UTF-16, under each of the masks. Empty if it has nothing to mask.
std::optional<std::array<std::string, 2>> MaskSurrogates(absl::string_view text);

// The scalar that has these two readings. Empty if it has half of a pair.
std::optional<std::string> UnmaskSurrogates(absl::string_view first, absl::string_view second);

}  // namespace outrider::yaml
