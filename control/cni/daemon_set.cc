#include "control/cni/daemon_set.h"

#include <chrono>

namespace outrider::cni {
namespace {

constexpr std::chrono::seconds kApiPatience(5);

}  // namespace

absl::StatusOr<bool> DaemonSet::IsDeleted() const {
  const auto client = kube::Client::Create(api);
  if (!client.ok()) return client.status();
  // A namespace that is being deleted may lose its pods before its DaemonSets.
  for (const std::string& path :
       {"/apis/apps/v1/namespaces/" + its_namespace + "/daemonsets/outrider-cni",
        "/api/v1/namespaces/" + its_namespace}) {
    const absl::StatusOr<kube::Json> object =
        (*client)->Call({.target = path, .timeout = kApiPatience});
    // An uninstall takes the installer's account and role too, usually before it can ask.
    if (absl::IsNotFound(object.status()) || kube::Client::IsDenial(object.status())) return true;
    if (!object.ok()) return object.status();
    if (!kube::TextAt(*object, {"metadata", "deletionTimestamp"}).empty()) return true;
  }
  return false;
}

}  // namespace outrider::cni
