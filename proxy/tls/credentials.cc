#include "proxy/tls/credentials.h"

#include <openssl/err.h>

#include <chrono>
#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "proxy/tls/context.h"
#include "proxy/tls/reloader.h"
#include "proxy/tls/ticket_keys.h"

namespace outrider::tls {
namespace {

absl::StatusOr<std::unique_ptr<Reloader>> StartReloader(const std::vector<KeyPairFiles>& pairs,
                                                        const std::string& ca,
                                                        Reloader::Build build) {
  std::vector<std::string> paths;
  for (const KeyPairFiles& pair : pairs) {
    if (pair.certificate.empty() || pair.key.empty()) {
      return absl::InvalidArgumentError("TLS needs both a certificate file and its key file");
    }
    paths.insert(paths.end(), {pair.certificate, pair.key});
  }
  if (!ca.empty()) paths.push_back(ca);
  auto reloader = std::make_unique<Reloader>(std::move(paths), std::move(build));
  if (const absl::StatusOr<bool> loaded = reloader->Load(); !loaded.ok()) return loaded.status();
  return reloader;
}

bool ExpectServer(SSL* ssl, std::string name) {
  if (name.ends_with('.')) name.pop_back();
  // OpenSSL would take an empty name as "any", and a leading dot as "any subdomain".
  if (name.empty() || name.starts_with('.')) return false;
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl);
  // An address may not be sent as SNI (RFC 6066 §3).
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, name.c_str()) == 1) return true;
  return X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1 &&
         SSL_set_tlsext_host_name(ssl, name.data()) == 1;
}

bool OfferProtocols(SSL* ssl, ClientCredentials::Offer offer) {
  const std::string_view list =
      offer == ClientCredentials::Offer::kHttp1 ? "\10http/1.1" : "\2h2\10http/1.1";
  return SSL_set_alpn_protos(ssl, reinterpret_cast<const unsigned char*>(list.data()),
                             list.size()) == 0;
}

}  // namespace

Credentials::Credentials(std::unique_ptr<Reloader> reloader) : reloader_(std::move(reloader)) {}

Credentials::~Credentials() = default;

void Credentials::Refresh() { reloader_->Refresh(); }

std::vector<Credentials::Expiry> Credentials::Expiries() const {
  std::vector<Expiry> expiries;
  for (const auto& [file, time] : reloader_->expiries()) {
    expiries.push_back({.file = file, .unix_seconds = time});
  }
  return expiries;
}

uint64_t Credentials::reload_failures() const { return reloader_->failures(); }

absl::StatusOr<std::shared_ptr<ServerCredentials>> ServerCredentials::Load(
    const ServerSettings& settings) {
  if (settings.certificates.empty()) {
    return absl::InvalidArgumentError("a TLS listener needs a certificate");
  }
  auto keys = std::make_shared<TicketKeys>();
  auto reloader = StartReloader(
      settings.certificates, settings.client_ca,
      [settings, keys](PemFiles& files) { return NewServerContext(settings, files, keys); });
  if (!reloader.ok()) return reloader.status();
  keys->Rotate(std::chrono::steady_clock::now());
  return absl::WrapUnique(new ServerCredentials(settings, *std::move(reloader), std::move(keys)));
}

ServerCredentials::ServerCredentials(ServerSettings settings, std::unique_ptr<Reloader> reloader,
                                     std::shared_ptr<TicketKeys> ticket_keys)
    : Credentials(std::move(reloader)),
      settings_(std::move(settings)),
      ticket_keys_(std::move(ticket_keys)) {}

std::unique_ptr<Session> ServerCredentials::NewSession() const {
  Owned<SSL> ssl = reloader().NewSsl();
  if (ssl != nullptr) SSL_set_accept_state(ssl.get());
  return absl::WrapUnique(new Session(ssl.release()));
}

void ServerCredentials::Refresh() {
  Credentials::Refresh();
  ticket_keys_->Rotate(std::chrono::steady_clock::now());
}

absl::StatusOr<std::shared_ptr<ClientCredentials>> ClientCredentials::Load(
    const ClientSettings& settings) {
  std::vector<KeyPairFiles> pairs;
  if (settings.client_certificate != KeyPairFiles()) pairs.push_back(settings.client_certificate);
  auto reloader = StartReloader(pairs, settings.ca, [settings](PemFiles& files) {
    return NewClientContext(settings, files);
  });
  if (!reloader.ok()) return reloader.status();
  return absl::WrapUnique(new ClientCredentials(settings, *std::move(reloader)));
}

ClientCredentials::ClientCredentials(ClientSettings settings, std::unique_ptr<Reloader> reloader)
    : Credentials(std::move(reloader)), settings_(std::move(settings)) {}

std::unique_ptr<Session> ClientCredentials::NewSession(const std::string& server_name,
                                                       Offer offer) const {
  Owned<SSL> ssl = reloader().NewSsl();
  if (ssl == nullptr || !OfferProtocols(ssl.get(), offer)) {
    return absl::WrapUnique(new Session(nullptr));
  }
  SSL_set_connect_state(ssl.get());
  const bool named = ExpectServer(ssl.get(), server_name);
  auto session = absl::WrapUnique(new Session(ssl.release()));
  if (!named) {
    ERR_clear_error();
    session->Fail(Session::Fault::Kind::kCertificate,
                  "the server name to verify is neither a DNS name nor an IP address");
  }
  return session;
}

}  // namespace outrider::tls
