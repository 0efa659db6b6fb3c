#include "proxy/tls/peer_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace outrider::tls {
namespace {

// Removes and returns the first `KEY=VALUE` of an identity. Only a quoted value can hold a ';'.
std::string_view TakePair(std::string_view& identity) {
  size_t size = 0;
  for (bool quoted = false; size < identity.size() && (quoted || identity[size] != ';'); ++size) {
    if (identity[size] == '"') quoted = !quoted;
    if (identity[size] == '\\') ++size;
  }
  const std::string_view pair = identity.substr(0, size);
  identity.remove_prefix(std::min(size + 1, identity.size()));
  return pair;
}

}  // namespace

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

bool AllowsClient(const std::vector<std::string>& allowed, std::string_view identity) {
  while (!identity.empty()) {
    const std::string_view pair = TakePair(identity);
    std::string_view name = pair.substr(pair.find('=') + 1);
    if (name.starts_with('"')) name = name.substr(1, name.size() - 2);
    if (pair.starts_with("URI=") && AllowsUri(allowed, name)) return true;
    if (pair.starts_with("DNS=") && AllowsDnsName(allowed, name)) return true;
  }
  return false;
}

}  // namespace outrider::tls
