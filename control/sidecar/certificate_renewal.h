#pragma once

#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "control/rpc/controller_connection.h"
#include "control/sidecar/known_roots.h"
#include "proxy/server/server.h"

namespace outrider::sidecar {

// Keeps a meshed proxy supplied with a certificate, on a thread of its own. Each has a new key,
// which is only ever in memory. While no controller answers, the proxy keeps the last.
class CertificateRenewal {
 public:
  // All three outlive this.
  CertificateRenewal(rpc::ControllerConnection& controller, KnownRoots& roots,
                     server::Server& server);

 private:
  void Run(const std::stop_token& stop);
  absl::Status Renew(rpc::FleetClient& client, const std::stop_token& stop);
  void NoteFailure(const absl::Status& status);
  void WaitUntilDue(const std::stop_token& stop);
  std::string ReadCaFile() const;
  bool HasNewsOfRoot();

  rpc::ControllerConnection& controller_;
  KnownRoots& roots_;
  server::Server& server_;

  absl::Time expiry_ = absl::InfinitePast();
  absl::Time due_at_;
  std::string ca_file_text_;
  std::string failure_;  // The last one's message, without its digits.
  std::jthread thread_;
};

}  // namespace outrider::sidecar
