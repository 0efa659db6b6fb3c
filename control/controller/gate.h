#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/kube/client.h"
#include "control/rpc/author.h"

namespace outrider::fleet {

// The audience of a sidecar's token. The API server takes no such token, so neither do the
// operators' calls, whatever the pod's service account may do.
inline constexpr char kSidecarAudience[] = "outrider-controller";

struct Caller {
  Author author;
  std::vector<std::string> names;  // In its verified certificate.
  std::string token;
};

// Says who a caller is and what it may do. Any thread may call, and may wait for Kubernetes.
class Gate {
 public:
  struct Settings {
    bool is_open = false;  // Everybody may do everything, as on loopback without TLS.
    std::vector<std::string> operators;
  };

  // Each is empty where the credentials do not say.
  struct SidecarIdentity {
    std::string its_namespace;
    std::string name;
  };

  // On `proxypolicies`, in RBAC's terms.
  struct Action {
    const char* verb;
    std::string its_namespace;  // Empty for all.
    const char* subresource = "";
  };

  // How long Kubernetes' word on an operator's token, and its leave for an action, is remembered.
  static constexpr std::chrono::seconds kPermitLifetime{10};

  // `api` outlives this. Without one, no token is taken.
  Gate(Settings settings, KubernetesApi* api);

  absl::StatusOr<SidecarIdentity> AdmitSidecar(const Caller& caller);

  // Whether the caller may be an operator, as far as can be told without its request.
  absl::Status AdmitOperator(const Caller& caller);

  // Returns the caller's name, for the record.
  absl::StatusOr<std::string> Permit(const Caller& caller, const Action& action);

  uint64_t denials() const { return denials_; }

 private:
  // An operator who has shown a token.
  struct Bearer {
    const Json user;
    const std::chrono::steady_clock::time_point expiry;
    std::set<std::string> permitted;  // Under `mutex_`.
  };

  absl::StatusOr<std::shared_ptr<Bearer>> FindBearer(const Caller& caller);
  absl::StatusOr<std::string> CertifiedOperator(const Caller& caller);
  absl::StatusOr<Json> ReviewToken(const Caller& caller, bool of_sidecar);
  absl::Status ReviewAccess(const Json& user, const Action& action, const std::string& attributes);
  absl::Status Deny(const Caller& caller, absl::Status status);

  const Settings settings_;
  KubernetesApi* const api_;
  std::atomic<uint64_t> denials_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Bearer>> bearers_;  // By token.
};

}  // namespace outrider::fleet
