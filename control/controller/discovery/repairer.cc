#include "control/controller/discovery/repairer.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/process/sleep.h"
#include "proxy/log/log.h"

namespace outrider::controller::discovery {
namespace {

constexpr metrics::Family kUncaptured = {"outrider_controller_uncaptured_pods",
                                         "Meshed pods whose sidecar has found them uncaptured."};
constexpr metrics::Family kReplaced = {"outrider_controller_uncaptured_pods_deleted_total",
                                       "Those that this replica has deleted, to be replaced."};

}  // namespace

Repairer::Repairer(kube::Api& api, std::string plugin_namespace, std::function<bool()> leads)
    : api_(api),
      leads_(std::move(leads)),
      queue_(std::move(plugin_namespace)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Repairer::Apply(const Changes<Pod>& changes) {
  const std::lock_guard lock(mutex_);
  queue_.Apply(changes);
}

void Repairer::Run(const std::stop_token& stop) {
  while (process::SleepFor(kPeriod, stop)) {
    if (!leads_()) continue;
    std::unique_lock lock(mutex_);
    const std::vector<PodReference> round = queue_.NextRound(RepairQueue::Clock::now());
    lock.unlock();
    for (const PodReference& pod : round) Delete(pod, stop);
  }
}

void Repairer::Delete(const PodReference& pod, const std::stop_token& stop) {
  const auto& [its_namespace, name] = pod.key;
  // A StatefulSet's next pod has the same name.
  kube::Json options;
  kube::MakeField(options, {"preconditions", "uid"}) = pod.uid;
  const absl::Status status =
      api_.Call({.method = "DELETE",
                 .target = absl::StrCat("/api/v1/namespaces/", its_namespace, "/pods/", name),
                 .body = kube::FormatJson(options),
                 .stop = stop})
          .status();
  if (status.ok()) {
    ++deleted_;
    Log(Severity::kInfo, "deleted a pod that is not captured",
        {{"namespace", its_namespace}, {"pod", name}});
  } else if (!absl::IsNotFound(status) && !absl::IsAborted(status) && !stop.stop_requested()) {
    Log(Severity::kError, "cannot delete a pod that is not captured",
        {{"namespace", its_namespace}, {"pod", name}, {"error", std::string(status.message())}});
  }
}

void Repairer::AddMetrics(metrics::Exposition& out) const {
  const std::lock_guard lock(mutex_);
  out.AddGauge(kUncaptured, {}, queue_.uncaptured());
  out.AddCounter(kReplaced, {}, deleted_);
}

}  // namespace outrider::controller::discovery
