#include "control/controller/identity/trust_publisher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "control/config/wording.h"

namespace outrider::identity {
namespace {

constexpr char kTrustConfigMap[] = "outrider-trust";
constexpr char kWebhookConfigurations[] =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
constexpr char kWebhookConfiguration[] = "outrider";
constexpr char kManager[] = "outrider-controller";
constexpr char kKeeperLabel[] = "outrider.internal/controller-namespace";

// RBAC can grant a list or a watch by name only if it has this selector.
constexpr char kOnlyNamed[] = "?fieldSelector=metadata.name%3D";

constexpr std::chrono::seconds kPublishTurn{1};
constexpr std::chrono::seconds kRefusalPause{5};

size_t HashOf(const std::string& text) { return std::hash<std::string>()(text); }

}  // namespace

template <typename T>
typename kube::Informer<T>::Observer TrustPublisher::Mirror(
    std::optional<std::map<kube::ObjectKey, T>>& copy) {
  return [this, &copy](const typename kube::Informer<T>::Update& update) {
    {
      const std::lock_guard lock(mutex_);
      if (copy && update.changed.empty()) return;
      if (!copy) copy.emplace();
      for (const kube::ObjectKey& key : update.changed) {
        copy->erase(key);
        const auto found = update.objects.find(key);
        if (found != update.objects.end()) copy->emplace(key, *found->second);
      }
    }
    on_work_();
  };
}

TrustPublisher::TrustPublisher(kube::Api& api, std::string its_namespace,
                               std::function<void()> on_work)
    : api_(api),
      its_namespace_(std::move(its_namespace)),
      on_work_(std::move(on_work)),
      namespace_informer_(
          api, {.path = "/api/v1/namespaces", .plural = "namespaces"},
          [](const kube::Json& object) {
            return kube::TextAt(object, {"metadata", "deletionTimestamp"}).empty();
          },
          Mirror(is_active_)),
      config_map_informer_(
          api,
          {.path = absl::StrCat("/api/v1/configmaps", kOnlyNamed, kTrustConfigMap),
           .plural = "trust ConfigMaps"},
          [](const kube::Json& object) {
            return Published{HashOf(kube::TextAt(object, {"data", "ca.crt"})),
                             kube::TextAt(object, {"metadata", "labels", kKeeperLabel})};
          },
          Mirror(published_)),
      webhook_informer_(
          api,
          {.path = absl::StrCat(kWebhookConfigurations, kOnlyNamed, kWebhookConfiguration),
           .plural = "webhook configurations"},
          [this](const kube::Json& object) { return ReadWebhooks(object); }, Mirror(webhooks_)) {}

TrustPublisher::Webhooks TrustPublisher::ReadWebhooks(const kube::Json& configuration) const {
  Webhooks webhooks = {.version = kube::ResourceVersionOf(configuration)};
  for (const kube::Json& webhook : kube::ArrayAt(configuration, {"webhooks"})) {
    const kube::Json& client = kube::FieldAt(webhook, {"clientConfig"});
    // One that calls a controller in another namespace is that controller's.
    const std::string& target = kube::TextAt(client, {"service", "namespace"});
    if (!target.empty() && target != its_namespace_) {
      webhooks.rival = target;
      continue;
    }
    webhooks.bundles[kube::TextAt(webhook, {"name"})] = kube::TextAt(client, {"caBundle"});
  }
  return webhooks;
}

absl::Status TrustPublisher::Publish(const std::string& roots, const std::stop_token& stop) {
  absl::Status status =
      config::About(absl::StrCat("the MutatingWebhookConfiguration ", kWebhookConfiguration),
                    PublishToWebhooks(roots, stop));
  status.Update(PublishToNamespaces(roots, stop));
  return status;
}

absl::Status TrustPublisher::PublishToWebhooks(const std::string& roots,
                                               const std::stop_token& stop) {
  Webhooks known;
  if (const std::lock_guard lock(mutex_); webhooks_ && !webhooks_->empty()) {
    known = webhooks_->begin()->second;
  }
  const std::string wanted = absl::Base64Escape(roots);
  kube::Json patch = {{"metadata", {{"resourceVersion", known.version}}}};
  for (const auto& [name, bundle] : known.bundles) {
    if (bundle == wanted) continue;
    patch["webhooks"].push_back({{"name", name}, {"clientConfig", {{"caBundle", wanted}}}});
  }
  if (!patch.contains("webhooks")) return absl::OkStatus();
  const absl::Status status =
      api_.Call({.method = "PATCH",
                 .target = absl::StrCat(kWebhookConfigurations, "/", kWebhookConfiguration,
                                        "?fieldManager=", kManager),
                 .body = kube::FormatJson(patch),
                 .content_type = "application/strategic-merge-patch+json",
                 .stop = stop})
          .status();
  // Either way it has changed, and the watch will say how.
  return absl::IsAborted(status) || absl::IsNotFound(status) ? absl::OkStatus() : status;
}

// The controller's own comes first, since operators read it. Two installs would overwrite each
// other's roots without end, so what another has written is left to it, and set in `rivalry`.
// Any tenant can edit the label, so it counts only if the webhook calls that namespace too.
std::vector<std::string> TrustPublisher::NamespacesLacking(const std::string& roots,
                                                           absl::Status& rivalry) {
  const size_t wanted = HashOf(roots);
  std::vector<std::string> lacking;
  const std::lock_guard lock(mutex_);
  if (!is_active_ || !published_) return lacking;
  const std::string rival =
      webhooks_ && !webhooks_->empty() ? webhooks_->begin()->second.rival : "";
  for (const auto& [key, is_active] : *is_active_) {
    const std::string& name = key.second;
    const auto found = published_->find({name, kTrustConfigMap});
    const Published has = found == published_->end() ? Published() : found->second;
    if (!is_active || has == Published{wanted, its_namespace_}) continue;
    if (name != its_namespace_ && has.keeper == rival && is_active_->contains({"", rival})) {
      rivalry = absl::FailedPreconditionError(absl::StrCat(
          "the ConfigMap ", name, "/", kTrustConfigMap, " is kept by the controller in namespace ",
          has.keeper,
          ", which the webhook calls; a cluster can have one install, so remove the other"));
      continue;
    }
    lacking.insert(name == its_namespace_ ? lacking.begin() : lacking.end(), name);
  }
  return lacking;
}

// Its owner is the controller's ClusterRole: every way of uninstalling removes that, and the
// controller cannot work without it. It is read each time, since an owner that has been made anew
// has another UID, and what names the old one is collected.
absl::StatusOr<kube::Json> TrustPublisher::NewConfigMap(const std::string& roots,
                                                        const std::stop_token& stop) {
  kube::Json config_map = {{"apiVersion", "v1"},
                           {"kind", "ConfigMap"},
                           {"metadata", {{"name", kTrustConfigMap}}},
                           {"data", {{"ca.crt", roots}}}};
  config_map["metadata"]["labels"]["app.kubernetes.io/managed-by"] = kManager;
  config_map["metadata"]["labels"][kKeeperLabel] = its_namespace_;
  const absl::StatusOr<kube::Json> owner = api_.Call(
      {.target = absl::StrCat("/apis/rbac.authorization.k8s.io/v1/clusterroles/", kManager),
       .stop = stop});
  if (absl::IsUnavailable(owner.status())) return owner.status();
  if (owner.ok()) {
    config_map["metadata"]["ownerReferences"].push_back(
        {{"apiVersion", "rbac.authorization.k8s.io/v1"},
         {"kind", "ClusterRole"},
         {"name", kManager},
         {"uid", kube::TextAt(*owner, {"metadata", "uid"})}});
  }
  return config_map;
}

absl::Status TrustPublisher::PublishToNamespaces(const std::string& roots,
                                                 const std::stop_token& stop) {
  const Clock::time_point began = Clock::now();
  std::map<std::string, Refusal> earlier = std::exchange(refusals_, {});
  std::vector<std::string> due;
  absl::Status rivalry;
  for (const std::string& name : NamespacesLacking(roots, rivalry)) {
    auto refusal = earlier.extract(name);
    if (!refusal || refusal.mapped().retry_at <= began) due.push_back(name);
    if (refusal) refusals_.insert(std::move(refusal));
  }
  std::ranges::stable_partition(due,
                                [this](const auto& name) { return !refusals_.contains(name); });

  std::string body;
  for (const std::string& name : due) {
    if (body.empty()) {
      const absl::StatusOr<kube::Json> config_map = NewConfigMap(roots, stop);
      if (!config_map.ok()) return config_map.status();
      body = kube::FormatJson(*config_map);
    } else if (stop.stop_requested() || Clock::now() - began > kPublishTurn) {
      on_work_();
      break;
    }
    // Unlike a POST, this names the object in its path, so RBAC can grant `create` by name.
    const absl::Status status =
        api_.Call({.method = "PATCH",
                   .target = absl::StrCat("/api/v1/namespaces/", name, "/configmaps/",
                                          kTrustConfigMap, "?force=true&fieldManager=", kManager),
                   .body = body,
                   .content_type = "application/apply-patch+yaml",
                   .stop = stop})
            .status();
    refusals_.erase(name);
    if (!status.ok()) refusals_[name] = {status, Clock::now() + kRefusalPause};
  }
  if (refusals_.empty()) return rivalry;
  const auto& [name, refusal] = *refusals_.begin();
  return config::About(absl::StrCat("the ConfigMap ", name, "/", kTrustConfigMap), refusal.status);
}

}  // namespace outrider::identity
