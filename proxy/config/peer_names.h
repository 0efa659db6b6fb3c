// Allow-lists of peers. An entry with a ':' is a URI, and may end with "/*". Any other is a DNS
// name, and may begin with "*.".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace outrider::tls {

bool AllowsUri(const std::vector<std::string>& allowed, std::string_view uri);
bool AllowsDnsName(const std::vector<std::string>& allowed, std::string_view name);

}  // namespace outrider::tls
