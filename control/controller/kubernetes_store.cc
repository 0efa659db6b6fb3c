#include "control/controller/kubernetes_store.h"

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "proxy/log/log.h"

namespace outrider::controller {
namespace {

constexpr char kAllPolicies[] = "/apis/outrider.internal/v1alpha1/proxypolicies";

// How long a write waits to come back through the watch.
constexpr std::chrono::seconds kEchoTimeout{2};

std::string CollectionOf(const rollout::PolicySet::Key& key) {
  return absl::StrCat("/apis/", fleet::kPolicyApiVersion, "/namespaces/", key.first,
                      "/proxypolicies");
}

std::string PathOf(const rollout::PolicySet::Key& key) {
  return CollectionOf(key) + "/" + key.second;
}

absl::StatusOr<v1::Policy> ToPolicy(const kube::Json& object) {
  v1::Policy policy;
  absl::Status status =
      fleet::FromJson(kube::FormatJson(object), fleet::UnknownFields::kIgnore, policy);
  if (!status.ok()) return status;
  return policy;
}

// A spec is read whole or not at all: without a mistyped key, its selector might pick every
// sidecar. The status is read all the same, so that the revision in force stays in force.
std::optional<rollout::StoredPolicy> ReadPolicy(const kube::Json& object) {
  kube::Json without_spec = object;
  if (without_spec.is_object()) without_spec.erase("spec");
  absl::StatusOr<v1::Policy> policy = ToPolicy(without_spec);
  if (!policy.ok()) {
    Log(Severity::kError, "cannot read a policy",
        {{"namespace", kube::TextAt(object, {"metadata", "namespace"})},
         {"policy", kube::TextAt(object, {"metadata", "name"})},
         {"error", std::string(policy.status().message())}});
    return std::nullopt;
  }
  const absl::Status read = fleet::FromJson(kube::FormatJson(kube::FieldAt(object, {"spec"})),
                                            fleet::UnknownFields::kRefuse, *policy->mutable_spec());
  return rollout::StoredPolicy{.policy = *std::move(policy),
                               .spec_error = config::About("spec", read)};
}

}  // namespace

KubernetesStore::KubernetesStore(kube::Api& api, kube::Lease::Settings lease, Observer observer)
    : Store(std::move(observer)),
      api_(api),
      lease_(api, std::move(lease)),
      informer_(api,
                {.path = kAllPolicies,
                 .plural = "policies",
                 .missing_hint = "there is no ProxyPolicy resource; apply \"outrider install\""},
                ReadPolicy, [this](const PolicyInformer::Update& update) { OnUpdate(update); }) {}

void KubernetesStore::OnUpdate(const PolicyInformer::Update& update) {
  rollout::PolicySet::Changes changes;
  for (const kube::ObjectKey& key : update.changed) {
    const auto found = update.objects.find(key);
    changes[key] = found == update.objects.end() ? nullptr : found->second;
  }
  const uint64_t version = kube::VersionNumber(update.version);
  const std::shared_ptr<const rollout::PolicySet> before = current();
  Publish(before ? before->With(changes, version) : rollout::PolicySet().With(changes, version));
}

absl::StatusOr<kube::Json> KubernetesStore::Write(const kube::Api::Request& request) {
  absl::StatusOr<kube::Json> written = api_.Call(request);
  if (written.ok())
    AwaitVersion(kube::VersionNumber(kube::ResourceVersionOf(*written)), kEchoTimeout);
  return written;
}

// Patches, so that what others have put on the resource stays. Strict, so that a schema older than
// this release refuses a new option rather than drop it.
absl::StatusOr<v1::Policy> KubernetesStore::PutSpec(const v1::Policy& policy) {
  constexpr char kStrict[] = "?fieldValidation=Strict";
  const rollout::PolicySet::Key key = rollout::PolicySet::KeyOf(policy);
  const v1::PolicyMetadata& metadata = policy.metadata();
  absl::StatusOr<kube::Json> written = Write(
      {.method = "PATCH",
       .target = PathOf(key) + kStrict,
       .body = R"([{"op":"add","path":"/spec","value":)" + fleet::ToJson(policy.spec()) + "}]",
       .content_type = "application/json-patch+json"});
  if (absl::IsNotFound(written.status())) {
    written = Write(
        {.method = "POST", .target = CollectionOf(key) + kStrict, .body = fleet::ToJson(policy)});
  } else if (written.ok() && metadata.labels_size() + metadata.annotations_size() > 0) {
    written = Write({.method = "PATCH",
                     .target = PathOf(key),
                     .body = R"({"metadata":)" + fleet::ToJson(metadata) + "}",
                     .content_type = "application/merge-patch+json"});
  }
  if (!written.ok()) return written.status();
  return ToPolicy(*written);
}

absl::Status KubernetesStore::PutStatus(const v1::Policy& policy) {
  return Write({.method = "PUT",
                .target = PathOf(rollout::PolicySet::KeyOf(policy)) + "/status",
                .body = fleet::ToJson(policy)})
      .status();
}

absl::Status KubernetesStore::Delete(const rollout::PolicySet::Key& key) {
  const uint64_t before = current()->version();
  // The answer has no version.
  absl::Status status = api_.Call({.method = "DELETE", .target = PathOf(key)}).status();
  if (status.ok()) AwaitVersion(before + 1, kEchoTimeout);
  return status;
}

}  // namespace outrider::controller
