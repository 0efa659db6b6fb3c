#pragma once

#include <string>
#include <vector>

namespace outrider::tls {

// Paths of PEM files.
struct KeyPairFiles {
  std::string certificate;  // The leaf, then its chain.
  std::string key;

  bool operator==(const KeyPairFiles&) const = default;
};

struct ServerSettings {
  std::vector<KeyPairFiles> certificates;  // Chosen by SNI; the first serves when none matches.
  std::string client_ca;                   // If set, clients need a certificate that it signed.

  bool operator==(const ServerSettings&) const = default;
};

struct ClientSettings {
  std::string ca;                          // Empty for the system's trust store.
  KeyPairFiles client_certificate;         // Empty for none.
  std::vector<std::string> allowed_peers;  // If any, verified in place of the server's name.

  bool operator==(const ClientSettings&) const = default;
};

}  // namespace outrider::tls
