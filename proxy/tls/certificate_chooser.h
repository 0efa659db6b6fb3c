#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proxy/tls/pem_files.h"

namespace outrider::tls {

// Finds a server's certificates for the name in a ClientHello (RFC 6066 §3). A choice has at most
// one pair per type of key, and OpenSSL takes the one that suits the client.
class CertificateChooser {
 public:
  using Choice = std::vector<const KeyPair*>;

  // Where pairs compete, the earlier wins. There must be at least one.
  explicit CertificateChooser(std::vector<KeyPair> pairs);

  // The pairs with that very name, or else with a wildcard that covers it, or else `fallback()`.
  const Choice& Choose(std::string name) const;

  // The first pair, and those with the same names.
  const Choice& fallback() const { return fallback_; }

 private:
  std::vector<KeyPair> pairs_;
  absl::flat_hash_map<std::string, Choice> by_name_;
  Choice fallback_;
};

}  // namespace outrider::tls
