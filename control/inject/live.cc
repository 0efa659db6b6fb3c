#include "control/inject/live.h"

#include <string>

#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

bool IsDaemonSet(const yaml::Node& workload) { return workload["kind"].text == "DaemonSet"; }

int64_t PodCount(const yaml::Node& workload) {
  return workload["status"][IsDaemonSet(workload) ? "currentNumberScheduled" : "replicas"].number();
}

void MarkDeleted(const yaml::Node& was, const std::string& key, yaml::Node& now) {
  if (was[key].key == key && now[key].is_null()) now.Set(key, {});
}

}  // namespace

bool IsLive(const yaml::Node& object) { return !object["metadata"]["uid"].is_null(); }

bool BelongsToHelmRelease(const yaml::Node& object) {
  return IsLive(object) &&
         !object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null();
}

bool HasRunningPods(const yaml::Node& workload) { return PodCount(workload) > 0; }

bool IsRollingOut(const yaml::Node& workload) {
  // A ReplicaSet replaces no pod by itself, and does not count the new ones.
  if (!HasRunningPods(workload) || workload["kind"].text == "ReplicaSet") return false;
  const yaml::Node& status = workload["status"];
  const yaml::Node& updated =
      status[IsDaemonSet(workload) ? "updatedNumberScheduled" : "updatedReplicas"];
  return status["observedGeneration"].number() < workload["metadata"]["generation"].number() ||
         updated.number() < PodCount(workload);
}

void MarkDeletions(const yaml::Node& was, yaml::Node& now) {
  auto old = was["spec"]["containers"].children.begin();
  for (yaml::Node& container : now.Ensure("spec").Items("containers")) {
    const yaml::Node& old_container = *old++;
    const yaml::Node& old_hook = old_container["lifecycle"]["preStop"];
    if (!container["lifecycle"]["preStop"].is_null()) {
      for (const yaml::Node& handler : old_hook.children) {
        MarkDeleted(old_hook, handler.key, container.Ensure("lifecycle").Ensure("preStop"));
      }
    }
    for (const yaml::Node& old_port : old_container["ports"].children) {
      if (!IsTcp(old_port) || old_port["hostPort"].key.empty()) continue;
      for (yaml::Node& port : container.Items("ports")) {
        if (!IsTcp(port) || port["containerPort"].number() != old_port["containerPort"].number()) {
          continue;
        }
        for (const char* key : {"hostPort", "hostIP"}) MarkDeleted(old_port, key, port);
      }
    }
  }
}

}  // namespace outrider::inject
