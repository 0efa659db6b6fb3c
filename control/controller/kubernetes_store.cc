#include "control/controller/kubernetes_store.h"

#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "control/process/sleep.h"
#include "proxy/log/log.h"

namespace outrider::fleet {
namespace {

constexpr char kAllPolicies[] = "/apis/outrider.internal/v1alpha1/proxypolicies";
constexpr std::chrono::seconds kWatchTime{300};
constexpr std::chrono::seconds kListTimeout{60};
constexpr std::chrono::seconds kEchoTimeout{2};

std::string CollectionOf(const PolicySet::Key& key) {
  return absl::StrCat("/apis/", kPolicyApiVersion, "/namespaces/", key.first, "/proxypolicies");
}

std::string PathOf(const PolicySet::Key& key) { return CollectionOf(key) + "/" + key.second; }

// Within one kind of resource, versions are numbers that rise (KEP-5504).
uint64_t VersionOf(const Json& object) {
  uint64_t version = 0;
  return absl::SimpleAtoi(ResourceVersionOf(object), &version) ? version : 0;
}

PolicySet::Key KeyOf(const Json& object) {
  return {Dig(object, {"metadata", "namespace"}).string_value(),
          Dig(object, {"metadata", "name"}).string_value()};
}

absl::StatusOr<v1::Policy> ToPolicy(const Json& object) {
  v1::Policy policy;
  absl::Status status = FromJson(ToJson(object), UnknownFields::kIgnore, policy);
  if (!status.ok()) return status;
  return policy;
}

// A spec is read whole or not at all: without a mistyped key, its selector might pick every
// sidecar. The status is read all the same, so that the revision in force stays so.
void Put(Json object, PolicySet& set) {
  const std::string spec = ToJson(Dig(object, {"spec"}));
  object.mutable_struct_value()->mutable_fields()->erase("spec");
  absl::StatusOr<v1::Policy> policy = ToPolicy(object);
  const PolicySet::Key key = KeyOf(object);
  if (policy.ok()) {
    const absl::Status read = FromJson(spec, UnknownFields::kRefuse, *policy->mutable_spec());
    set.unreadable.erase(key);
    if (!read.ok()) set.unreadable[key] = About("spec", read);
    set.policies[key] = std::make_shared<const v1::Policy>(*std::move(policy));
    return;
  }
  Log(Severity::kError, "cannot read a policy",
      {{"namespace", key.first},
       {"policy", key.second},
       {"error", std::string(policy.status().message())}});
}

}  // namespace

KubernetesStore::KubernetesStore(KubernetesApi& api, Lease::Settings lease, Observer observer)
    : Store(std::move(observer)),
      api_(api),
      lease_(api, std::move(lease)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void KubernetesStore::Run(const std::stop_token& stop) {
  Backoff backoff;
  bool listed = false;
  absl::Status last;
  while (!stop.stop_requested()) {
    const auto began = std::chrono::steady_clock::now();
    absl::Status status = listed ? absl::OkStatus() : List(stop);
    if (status.ok()) {
      listed = true;
      status = Watch(stop);
    }
    if (stop.stop_requested()) return;
    if (absl::IsNotFound(status)) {
      status = absl::NotFoundError("there is no ProxyPolicy resource; apply \"outrider install\"");
    }
    if (absl::IsOutOfRange(status) || absl::IsNotFound(status)) listed = false;
    if (synced_) last = absl::OkStatus();
    if (!status.ok()) {
      synced_ = false;
      if (status != last) {
        Log(absl::IsOutOfRange(status) ? Severity::kInfo : Severity::kError, "watch failed",
            {{"error", std::string(status.message())}});
      }
    }
    last = status;
    if (std::chrono::steady_clock::now() - began > Backoff::kLongest) backoff.Reset();
    SleepFor(backoff.Next(), stop);
  }
}

absl::Status KubernetesStore::List(const std::stop_token& stop) {
  PolicySet set;
  std::string next;
  do {
    const absl::StatusOr<Json> page =
        api_.Call({.target = absl::StrCat(kAllPolicies, "?limit=", kPageSize, "&continue=", next),
                   .timeout = kListTimeout,
                   .stop = stop});
    if (!page.ok()) return page.status();
    set.version = VersionOf(*page);
    for (const Json& item : Dig(*page, {"items"}).list_value().values()) Put(item, set);
    // It is base64.
    next = absl::StrReplaceAll(Dig(*page, {"metadata", "continue"}).string_value(),
                               {{"+", "%2B"}, {"/", "%2F"}, {"=", "%3D"}});
  } while (!next.empty());
  Log(Severity::kInfo, "policies listed",
      {{"count", std::to_string(set.policies.size())}, {"version", std::to_string(set.version)}});
  Publish(std::move(set));
  return absl::OkStatus();
}

absl::Status KubernetesStore::Watch(const std::stop_token& stop) {
  const KubernetesApi::Request request = {
      .target = absl::StrCat(kAllPolicies, "?watch=true&allowWatchBookmarks=true&timeoutSeconds=",
                             kWatchTime.count(), "&resourceVersion=", current()->version),
      .timeout = kWatchTime + kListTimeout,
      .stop = stop};
  return api_.Watch(
      request, [this] { synced_ = true; },
      [this](const Json& event) {
        const std::string& type = Dig(event, {"type"}).string_value();
        const Json& object = Dig(event, {"object"});
        PolicySet set = *current();
        set.version = VersionOf(object);
        if (type == "DELETED") {
          set.policies.erase(KeyOf(object));
          set.unreadable.erase(KeyOf(object));
        }
        if (type == "ADDED" || type == "MODIFIED") Put(object, set);
        Publish(std::move(set));
      });
}

absl::StatusOr<Json> KubernetesStore::Write(const KubernetesApi::Request& request) {
  absl::StatusOr<Json> written = api_.Call(request);
  if (written.ok()) AwaitVersion(VersionOf(*written), kEchoTimeout);
  return written;
}

// Patches, so that what others have put on the resource stays. Strict, so that a schema older than
// this release refuses a new option rather than drop it.
absl::StatusOr<v1::Policy> KubernetesStore::PutSpec(const v1::Policy& policy) {
  constexpr char kStrict[] = "?fieldValidation=Strict";
  const PolicySet::Key key = PolicySet::KeyOf(policy);
  const v1::PolicyMetadata& metadata = policy.metadata();
  absl::StatusOr<Json> written =
      Write({.method = "PATCH",
             .target = PathOf(key) + kStrict,
             .body = R"([{"op":"add","path":"/spec","value":)" + ToJson(policy.spec()) + "}]",
             .content_type = "application/json-patch+json"});
  if (absl::IsNotFound(written.status())) {
    written =
        Write({.method = "POST", .target = CollectionOf(key) + kStrict, .body = ToJson(policy)});
  } else if (written.ok() && metadata.labels_size() + metadata.annotations_size() > 0) {
    written = Write({.method = "PATCH",
                     .target = PathOf(key),
                     .body = R"({"metadata":)" + ToJson(metadata) + "}",
                     .content_type = "application/merge-patch+json"});
  }
  if (!written.ok()) return written.status();
  return ToPolicy(*written);
}

absl::Status KubernetesStore::PutStatus(const v1::Policy& policy) {
  return Write({.method = "PUT",
                .target = PathOf(PolicySet::KeyOf(policy)) + "/status",
                .body = ToJson(policy)})
      .status();
}

absl::Status KubernetesStore::Delete(const PolicySet::Key& key) {
  const uint64_t before = current()->version;
  // The answer has no version.
  absl::Status status = api_.Call({.method = "DELETE", .target = PathOf(key)}).status();
  if (status.ok()) AwaitVersion(before + 1, kEchoTimeout);
  return status;
}

}  // namespace outrider::fleet
