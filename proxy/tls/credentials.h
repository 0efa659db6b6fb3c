#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/tls/session.h"
#include "proxy/tls/settings.h"

namespace outrider::tls {

class Reloader;
class TicketKeys;

// Certificates, keys and CAs that follow their files. All workers share one, and may call it at
// once. Keep it while its settings stay the same: session tickets last only as long as it does.
class Credentials {
 public:
  struct Expiry {
    std::string file;
    int64_t unix_seconds;  // Of the first of the file's certificates to expire.
  };

  Credentials(const Credentials&) = delete;
  Credentials& operator=(const Credentials&) = delete;
  virtual ~Credentials();

  // Reloads the files if they changed, for later sessions. If they cannot be used, the old ones
  // stay. It blocks on the disk: call it about once a second, from one thread that is no worker.
  virtual void Refresh();

  // One for each file of certificates in use.
  std::vector<Expiry> Expiries() const;

  // How many calls of `Refresh` have found files that could not be used.
  uint64_t reload_failures() const;

 protected:
  explicit Credentials(std::unique_ptr<Reloader> reloader);

  const Reloader& reloader() const { return *reloader_; }

 private:
  std::unique_ptr<Reloader> reloader_;
};

class ServerCredentials final : public Credentials {
 public:
  // Fails with InvalidArgument, naming the file and the cause.
  static absl::StatusOr<std::shared_ptr<ServerCredentials>> Load(const ServerSettings& settings);

  // It agrees to h2, http/1.1 or http/1.0, in that order, and serves a client without ALPN.
  std::unique_ptr<Session> NewSession() const;

  // Also rotates the ticket keys.
  void Refresh() override;

  const ServerSettings& settings() const { return settings_; }

 private:
  ServerCredentials(ServerSettings settings, std::unique_ptr<Reloader> reloader,
                    std::shared_ptr<TicketKeys> ticket_keys);

  const ServerSettings settings_;
  const std::shared_ptr<TicketKeys> ticket_keys_;
};

class ClientCredentials final : public Credentials {
 public:
  enum class Offer : uint8_t { kHttp2AndHttp1, kHttp1 };

  // Fails with InvalidArgument, naming the file and the cause.
  static absl::StatusOr<std::shared_ptr<ClientCredentials>> Load(const ClientSettings& settings);

  // It verifies the server's chain, and that the certificate is for `server_name`: a DNS name,
  // which is also sent as SNI, or an IP address without brackets.
  std::unique_ptr<Session> NewSession(const std::string& server_name, Offer offer) const;

  const ClientSettings& settings() const { return settings_; }

 private:
  ClientCredentials(ClientSettings settings, std::unique_ptr<Reloader> reloader);

  const ClientSettings settings_;
};

}  // namespace outrider::tls
