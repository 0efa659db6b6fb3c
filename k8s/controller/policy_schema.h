#pragma once

#include <string>

namespace outrider {

// The OpenAPI schema of a ProxyPolicy, derived from api/, as YAML with each line so indented.
std::string PolicySchema(const std::string& indent);

}  // namespace outrider
