#include "control/controller/discovery/repair_queue.h"

#include <algorithm>
#include <set>

namespace outrider::controller::discovery {

void RepairQueue::Apply(const Changes<Pod>& changes) {
  for (const auto& [key, pod] : changes.objects) {
    if (pod && pod->is_uncaptured && !pod->is_deleting) {
      Uncaptured& entry = uncaptured_[key];
      entry = {pod->uid, pod->node, pod->is_replaceable,
               entry.is_condemned && entry.uid == pod->uid};
    } else {
      uncaptured_.erase(key);
    }
    if (pod && pod->is_ready_plugin && key.first == plugin_namespace_) {
      ready_plugins_[key] = pod->node;
    } else {
      ready_plugins_.erase(key);
    }
  }
}

std::vector<PodReference> RepairQueue::NextRound(Clock::time_point now) {
  std::erase_if(pauses_, [now](const auto& e) { return now - e.second.began > 2 * kLongestPause; });
  if (uncaptured_.empty()) return {};
  std::set<std::string> ready_nodes;
  for (const auto& [key, node] : ready_plugins_) ready_nodes.insert(node);
  // A node's pods are condemned together, and those that fail after them wait out the pause.
  for (auto& [key, pod] : uncaptured_) {
    if (pod.is_condemned || !pod.is_replaceable || !ready_nodes.contains(pod.node)) continue;
    Pause& pause = pauses_[pod.node];
    if (pause.length == Clock::duration::zero() || now >= pause.began + pause.length) {
      pause = {now, std::clamp(pause.length * 2, kFirstPause, kLongestPause)};
    }
    pod.is_condemned = pause.began == now;
  }
  std::vector<PodReference> round;
  for (auto& [key, pod] : uncaptured_) {
    if (round.size() == kMaxPerRound) break;
    if (std::exchange(pod.is_condemned, false) && ready_nodes.contains(pod.node)) {
      round.push_back({key, pod.uid});
    }
  }
  return round;
}

}  // namespace outrider::controller::discovery
