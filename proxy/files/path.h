// Between a request's target and a path inside a directory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outrider::files {

enum class PathVerdict : uint8_t {
  kGood,
  kMalformed,  // A percent sign without two hexadecimal digits.
  kHidden,     // A dot segment, a dotfile, or a name that no file can have.
};

// Sets `path` to what `target`, less its route's prefix, names: decoded, without the query, and
// with single slashes. It is empty or begins with a slash, and keeps a slash at its end. A
// hidden path must not be opened.
PathVerdict DecodePath(std::string_view target, std::string& path);

// Where to send a request for a directory that lacks the final slash. Whatever `target` is, no
// browser takes the result for another host's address.
std::string WithFinalSlash(std::string_view target);

}  // namespace outrider::files
