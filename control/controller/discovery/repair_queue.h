#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "control/controller/discovery/changes.h"

namespace outrider::controller::discovery {

// Decides which pods to delete because they started before their node's CNI plugin was in place.
// Only a new pod is given to the plugin. It does no I/O, and the caller supplies the time.
class RepairQueue {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMaxPerRound = 10;

  // A node on which pods go on failing is left alone for twice as long each time.
  static constexpr std::chrono::seconds kFirstPause{2};
  static constexpr std::chrono::seconds kLongestPause{300};

  explicit RepairQueue(std::string plugin_namespace)
      : plugin_namespace_(std::move(plugin_namespace)) {}

  void Apply(const Changes<Pod>& changes);

  // The pods to delete now: those on nodes whose plugin is ready, and that something will replace.
  // One that is still there after its node's pause is returned again.
  std::vector<PodReference> NextRound(Clock::time_point now);

  // Pods whose sidecar has found them uncaptured, whether or not they can be replaced.
  size_t uncaptured() const { return uncaptured_.size(); }

 private:
  struct Uncaptured {
    std::string uid;
    std::string node;
    bool is_replaceable = false;
    bool is_condemned = false;  // It waits only for room in a round.
  };

  struct Pause {
    Clock::time_point began;
    std::chrono::seconds length{};
  };

  const std::string plugin_namespace_;
  std::map<ObjectKey, Uncaptured> uncaptured_;
  std::map<ObjectKey, std::string> ready_plugins_;  // Each one's node.
  std::map<std::string, Pause> pauses_;             // By node.
};

}  // namespace outrider::controller::discovery
