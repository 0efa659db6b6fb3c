#include "proxy/config/peer_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace outrider::tls {

bool AllowsUri(const std::vector<std::string>& allowed, std::string_view uri) {
  return std::ranges::any_of(allowed, [uri](std::string_view entry) {
    if (entry.find(':') == std::string_view::npos) return false;
    return entry.ends_with("/*") ? uri.starts_with(entry.substr(0, entry.size() - 1))
                                 : uri == entry;
  });
}

bool AllowsDnsName(const std::vector<std::string>& allowed, std::string_view name) {
  return std::ranges::any_of(allowed, [name](std::string_view entry) {
    if (entry.find(':') != std::string_view::npos) return false;
    std::string_view compared = name;
    if (entry.starts_with("*.") && name.size() >= entry.size()) {
      entry.remove_prefix(1);
      compared.remove_prefix(name.size() - entry.size());
    }
    return std::ranges::equal(entry, compared, {}, absl::ascii_tolower, absl::ascii_tolower);
  });
}

}  // namespace outrider::tls
