#pragma once

#include <functional>
#include <map>
#include <string>

namespace outrider::tls {

// Gives certificates and keys that are held in memory, and so are in no file that could be read or
// served: their PEM texts by name. It is called each time they are checked for a change.
using PemSupplier = std::function<std::map<std::string, std::string>()>;

}  // namespace outrider::tls
