// Certificates made on the spot, and a plain OpenSSL client to set against our sessions.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/tls/credentials.h"
#include "proxy/tls/openssl.h"

namespace outrider::tls {

using Progress = Session::Progress;
using Kind = Session::Fault::Kind;
using Ticket = std::shared_ptr<SSL_SESSION>;

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view text);

struct Identity {
  Owned<X509> certificate;
  Owned<EVP_PKEY> key;
  KeyPairFiles files;
};

struct CertificateRequest {
  std::string common_name = "leaf";
  std::vector<std::string> names = {"localhost"};  // DNS names, URIs and IPv4 addresses.
  int rsa_bits = 0;                                // 0 for P-256.
  int seconds_left = 3600;
  bool authority = false;
};

// A client that shares no code with ours. Adjust `ssl()` before `Connect`.
class Peer {
 public:
  explicit Peer(int version = TLS1_3_VERSION);

  SSL* ssl() { return ssl_.get(); }
  Session& server() { return *server_; }

  void Present(const Identity& identity);

  // Runs the handshake with a new session, and returns that session's verdict.
  Progress Connect(const ServerCredentials& credentials);

  // Hands each side what the other has written.
  void Exchange();
  std::string TakeCiphertext();
  void Write(std::string_view plaintext);
  std::string Read();
  Ticket TakeTicket();
  bool WasServed(const Identity& identity);

 private:
  Owned<SSL> ssl_;
  std::unique_ptr<Session> server_;
};

class TlsTest : public testing::Test {
 protected:
  TlsTest();
  ~TlsTest() override;

  // Signed by `issuer`, or else by itself.
  Identity Issue(const CertificateRequest& request, const Identity* issuer);
  Identity Issue(const CertificateRequest& request = {}) { return Issue(request, &ca_); }
  Identity NewAuthority(const std::string& name, const Identity* issuer = nullptr) {
    return Issue({.common_name = name, .names = {}, .authority = true}, issuer);
  }
  std::string NewPath() { return directory_ / std::to_string(++serial_); }

  static std::shared_ptr<ServerCredentials> Serve(const ServerSettings& settings);

  const std::filesystem::path directory_;
  int serial_ = 0;
  const Identity ca_;
  const Identity leaf_;
};

// Empty for a client that has shown no certificate.
inline std::string IdentityHeaderOf(const Session& session) {
  return session.client_identity() != nullptr ? session.client_identity()->header : "";
}

}  // namespace outrider::tls
