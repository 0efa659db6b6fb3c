#pragma once

#include <string_view>

namespace outrider::files {

// What follows the last dot of the path's last segment; empty if that has none.
std::string_view ExtensionOf(std::string_view path);

// The Content-Type for a path, by its extension in any letter case.
std::string_view MediaTypeOf(std::string_view path);

}  // namespace outrider::files
