#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/kube/api.h"
#include "control/kube/informer.h"

namespace outrider::identity {

// Keeps the roots where clients look for them: in the ConfigMap `outrider-trust` of every
// namespace, and in the `caBundle` of the MutatingWebhookConfiguration `outrider`. Since every
// namespace has the ConfigMap, no pod waits for it, whichever way it came by its sidecar.
class TrustPublisher {
 public:
  // `api` outlives this. `on_work` is called, on any thread, when `Publish` may have work to do.
  TrustPublisher(kube::Api& api, std::string its_namespace, std::function<void()> on_work);

  // Writes `roots` wherever they are missing or differ, for about a second at most. The error is
  // that of some place that still lacks them. For one thread.
  absl::Status Publish(const std::string& roots, const std::stop_token& stop);

 private:
  using Clock = std::chrono::steady_clock;

  struct Webhooks {
    bool operator==(const Webhooks&) const = default;

    std::string version;
    std::map<std::string, std::string> bundles;  // In base64, by the webhook's name.
    std::string rival;  // The namespace of another controller that they call, if there is one.
  };

  struct Published {
    bool operator==(const Published&) const = default;

    size_t roots_hash = 0;
    std::string keeper;  // The namespace of the controller that wrote it.
  };

  // A namespace that has refused its ConfigMap, and so must not hold up the others.
  struct Refusal {
    absl::Status status;
    Clock::time_point retry_at;
  };

  // An observer that keeps `copy` in step with an informer.
  template <typename T>
  typename kube::Informer<T>::Observer Mirror(std::optional<std::map<kube::ObjectKey, T>>& copy);

  Webhooks ReadWebhooks(const kube::Json& configuration) const;
  absl::Status PublishToWebhooks(const std::string& roots, const std::stop_token& stop);
  std::vector<std::string> NamespacesLacking(const std::string& roots, absl::Status& rivalry);
  absl::StatusOr<kube::Json> NewConfigMap(const std::string& roots, const std::stop_token& stop);
  absl::Status PublishToNamespaces(const std::string& roots, const std::stop_token& stop);

  kube::Api& api_;
  const std::string its_namespace_;
  const std::function<void()> on_work_;
  std::map<std::string, Refusal> refusals_;

  std::mutex mutex_;  // Guards the next three, each of which is empty until it has been listed.
  std::optional<std::map<kube::ObjectKey, bool>> is_active_;
  std::optional<std::map<kube::ObjectKey, Published>> published_;
  std::optional<std::map<kube::ObjectKey, Webhooks>> webhooks_;

  kube::Informer<bool> namespace_informer_;
  kube::Informer<Published> config_map_informer_;
  kube::Informer<Webhooks> webhook_informer_;
};

}  // namespace outrider::identity
