#include "control/inject/live.h"

#include <string>

#include "control/inject/objects.h"

namespace outrider {
namespace {

bool IsDaemonSet(const Yaml& workload) { return workload["kind"].text == "DaemonSet"; }

int64_t PodCount(const Yaml& workload) {
  return workload["status"][IsDaemonSet(workload) ? "currentNumberScheduled" : "replicas"].number();
}

void MarkDeleted(const Yaml& was, const std::string& key, Yaml& now) {
  if (was[key].key == key && now[key].is_null()) now.Set(key, {});
}

}  // namespace

bool IsLive(const Yaml& object) { return !object["metadata"]["uid"].is_null(); }

bool BelongsToHelmRelease(const Yaml& object) {
  return IsLive(object) &&
         !object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null();
}

bool HasRunningPods(const Yaml& workload) { return PodCount(workload) > 0; }

bool IsRollingOut(const Yaml& workload) {
  // A ReplicaSet replaces no pod by itself, and does not count the new ones.
  if (!HasRunningPods(workload) || workload["kind"].text == "ReplicaSet") return false;
  const Yaml& status = workload["status"];
  const Yaml& updated =
      status[IsDaemonSet(workload) ? "updatedNumberScheduled" : "updatedReplicas"];
  return status["observedGeneration"].number() < workload["metadata"]["generation"].number() ||
         updated.number() < PodCount(workload);
}

void MarkDeletions(const Yaml& was, Yaml& now) {
  auto old = was["spec"]["containers"].children.begin();
  for (Yaml& container : now.Ensure("spec").Items("containers")) {
    const Yaml& old_container = *old++;
    const Yaml& old_hook = old_container["lifecycle"]["preStop"];
    if (!container["lifecycle"]["preStop"].is_null()) {
      for (const Yaml& handler : old_hook.children) {
        MarkDeleted(old_hook, handler.key, container.Ensure("lifecycle").Ensure("preStop"));
      }
    }
    for (const Yaml& old_port : old_container["ports"].children) {
      if (!IsTcp(old_port) || old_port["hostPort"].key.empty()) continue;
      for (Yaml& port : container.Items("ports")) {
        if (!IsTcp(port) || port["containerPort"].number() != old_port["containerPort"].number()) {
          continue;
        }
        for (const char* key : {"hostPort", "hostIP"}) MarkDeleted(old_port, key, port);
      }
    }
  }
}

}  // namespace outrider
