// What Kubernetes makes of a scalar. It reads YAML 1.1 (yaml.org/type), in which `on` is true and
// `0755` is 493.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace outrider::yaml {

// Whether some reader would take `text`, unquoted, for other than a string.
bool LooksTyped(absl::string_view text);

// Whether `text`, unquoted, is null.
bool SpellsNull(absl::string_view text);

// Nothing unless it is true, yes, on, y or one of their opposites, in any letter case.
std::optional<bool> BooleanOf(absl::string_view text);

// Such as 8080, 0x1F90, 017620, 8_080 or 8080.0. Nothing if it is not whole, or is beyond 32 bits.
std::optional<int32_t> IntegerOf(absl::string_view text);

}  // namespace outrider::yaml
