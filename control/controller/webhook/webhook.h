#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/inject/mesh.h"
#include "control/kube/informer.h"
#include "control/x509/key.h"
#include "metrics/exposition.h"
#include "proxy/admin/local_server.h"
#include "proxy/event/list.h"
#include "proxy/tls/credentials.h"

namespace outrider::webhook {

// The HTTPS server that the API server asks about each new pod of a labelled namespace.
class Webhook {
 public:
  // Is asked at each connection. While it gives no certificate, connections are closed.
  using CertificateSource = std::function<x509::KeyAndChain()>;

  // `api` outlives the result.
  static absl::StatusOr<std::unique_ptr<Webhook>> Start(const std::string& address,
                                                        inject::MeshSettings settings,
                                                        kube::Api& api,
                                                        CertificateSource certificate);

  std::string address() const { return server_->address().ToString(); }

  // Goes on answering until the API server has had time to turn to other replicas.
  void Drain();

  // Any thread may call.
  void AddMetrics(metrics::Exposition& out) const;

 private:
  class Request;

  Webhook(inject::MeshSettings settings, CertificateSource certificate);

  void FollowSecurityLevels(kube::Api& api);
  std::string SecurityLevelOf(const std::string& its_namespace);
  std::unique_ptr<tls::Session> NewSession();

  const inject::MeshSettings settings_;
  const CertificateSource certificate_;
  std::array<std::atomic<uint64_t>, 3> verdicts_ = {};

  // For the server's thread alone.
  std::shared_ptr<tls::ServerCredentials> credentials_;
  List<Request> holders_;  // Those that have part of a body, the oldest first.
  size_t held_bytes_ = 0;

  std::mutex mutex_;
  std::map<std::string, std::string> levels_;  // By namespace. Guarded by `mutex_`.

  // Last, since their threads use the rest.
  std::optional<kube::Informer<std::string>> namespaces_;
  std::unique_ptr<admin::LocalServer> server_;
};

}  // namespace outrider::webhook
