#include "control/rpc/supplied_credentials.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "control/config/config_file.h"

namespace outrider::rpc {
namespace {

// gRPC's C++ API can follow only files. Its C API can ask a function.
class SuppliedCredentials final : public grpc::ServerCredentials {
 public:
  SuppliedCredentials(PortSettings settings, grpc_ssl_client_certificate_request_type request)
      : settings_(std::move(settings)),
        native_(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(request, Fetch,
                                                                            this))) {}

  ~SuppliedCredentials() override { grpc_server_credentials_release(native_); }

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    *config = static_cast<SuppliedCredentials*>(self)->NewConfigIfChanged();
    return *config != nullptr ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW
                              : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  }

  grpc_ssl_server_certificate_config* NewConfigIfChanged() {
    const std::lock_guard lock(mutex_);
    std::vector<x509::KeyAndChain> certificates = settings_.supply_certificates();
    std::string client_ca = settings_.client_ca.empty()
                                ? ""
                                : config::ReadBoundedFile(settings_.client_ca).value_or(client_ca_);
    if (certificates == certificates_ && client_ca == client_ca_) return nullptr;
    certificates_ = std::move(certificates);
    client_ca_ = std::move(client_ca);
    std::vector<grpc_ssl_pem_key_cert_pair> pairs;
    for (const x509::KeyAndChain& each : certificates_)
      pairs.push_back({each.key.c_str(), each.chain.c_str()});
    // gRPC insists on a CA here, even where it asks no client for a certificate.
    const std::string& roots =
        settings_.client_ca.empty() ? certificates_.back().chain : client_ca_;
    return grpc_ssl_server_certificate_config_create(roots.c_str(), pairs.data(), pairs.size());
  }

  // Callers are known by each call's own checks.
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), native_);
  }

  const PortSettings settings_;
  std::mutex mutex_;  // Guards the next two, which gRPC has now.
  std::vector<x509::KeyAndChain> certificates_;
  std::string client_ca_;
  grpc_server_credentials* const native_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> NewSuppliedCredentials(
    const PortSettings& settings, grpc_ssl_client_certificate_request_type request) {
  return std::make_shared<SuppliedCredentials>(settings, request);
}

}  // namespace outrider::rpc
