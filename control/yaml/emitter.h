// Writes a tree as text.
#pragma once

#include <cstdint>
#include <string>

#include "control/yaml/node.h"

namespace outrider::yaml {

// kJson is one line.
enum class Notation : uint8_t { kYaml, kJson };

// A string that would read back as another type is quoted. The last line has no line end.
std::string Emit(const Node& value, Notation notation);

}  // namespace outrider::yaml
