#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "control/controller/discovery/repair_queue.h"
#include "control/kube/api.h"
#include "metrics/exposition.h"

namespace outrider::controller::discovery {

// Deletes the pods that a RepairQueue names, on a thread of its own, while this replica leads.
class Repairer {
 public:
  static constexpr std::chrono::seconds kPeriod{1};

  // `api` outlives this.
  Repairer(kube::Api& api, std::string plugin_namespace, std::function<bool()> leads);

  // Any thread may call these.
  void Apply(const Changes<Pod>& changes);
  void AddMetrics(metrics::Exposition& out) const;

 private:
  void Run(const std::stop_token& stop);
  void Delete(const PodReference& pod, const std::stop_token& stop);

  kube::Api& api_;
  const std::function<bool()> leads_;
  mutable std::mutex mutex_;
  RepairQueue queue_;
  std::atomic<uint64_t> deleted_ = 0;
  std::jthread thread_;
};

}  // namespace outrider::controller::discovery
