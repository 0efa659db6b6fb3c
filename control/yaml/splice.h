// Writes edited documents back into their text, keeping its comments and layout.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "control/yaml/node.h"

namespace outrider::yaml {

// `text`, which was read as the documents `was`, changed only where it must be to read as `now`.
// A document that cannot be changed in place, as where an alias must keep the old value of its
// anchor, is written anew without its comments, and `rewritten` is set. `text` has no UTF-8
// byte order mark.
std::string Splice(absl::string_view text, const std::vector<Node>& was,
                   const std::vector<Node>& now, bool& rewritten);

}  // namespace outrider::yaml
