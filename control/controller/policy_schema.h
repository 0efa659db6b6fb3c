#pragma once

#include <string>

namespace outrider::controller {

// The OpenAPI schema of a ProxyPolicy, derived from api/, as YAML with each line so indented.
std::string PolicySchema(const std::string& indent);

// A CEL expression, so indented, for the keys in a policy's spec that are known in neither
// snake_case nor camelCase. Its value is text, with a space before each, and empty if there is
// none.
std::string UnknownPolicyKeys(const std::string& indent);

}  // namespace outrider::controller
