// Prepares a text to be edited in place, where offsets must mean the same to libyaml and to us.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace outrider::yaml {

// Returns `text` without two things that libyaml misreads or refuses. The UTF-8 byte order mark of
// each file that went into the stream is dropped. In JSON, an escaped pair of surrogates becomes
// the character itself.
std::string Respell(absl::string_view text);

}  // namespace outrider::yaml
