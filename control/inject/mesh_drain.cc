#include "control/inject/mesh_drain.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "control/inject/hook_script.h"
#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

using std::chrono::seconds;

constexpr seconds kLongestDrain = std::chrono::hours(24);

bool DeclaresPorts(const yaml::Node& container) { return !container["ports"].children.empty(); }

}  // namespace

absl::StatusOr<Assignments> PlanDrain(yaml::Node& pod, Notes& notes) {
  yaml::Node& spec = pod.Ensure("spec");
  Assignments options;
  // Nothing is routed to it, and a Job should end at once.
  if (EndsByItself(spec) && std::ranges::none_of(spec["containers"].children, DeclaresPorts)) {
    return options;
  }
  const seconds grace(spec[kGrace].number(kDefaultGrace));
  if (grace < kRoutingLag + kLeastAfterLag) {
    notes.push_back(absl::StrCat("it will stop without a drain, which needs ", kGrace,
                                 " of at least ", (kRoutingLag + kLeastAfterLag).count()));
    return options;
  }
  const seconds usable = std::min(grace, kLongestDrain);
  // A hook sleeps so that the pod goes on serving while load balancers catch up.
  seconds sleep(0);
  bool has_work = false;
  for (const char* list : kContainerLists) {
    for (const yaml::Node& container : spec[list].children) {
      const yaml::Node& hook = container["lifecycle"]["preStop"];
      sleep = std::clamp(FirstSleepOf(hook), sleep, usable);
      has_work = has_work || (!hook.children.empty() && !SleepOf(hook));
    }
  }
  const seconds window = std::max(usable, sleep + kLeastAfterLag);
  if (absl::Status status = FitTimeouts(window, kRoutingLag, sleep, options); !status.ok()) {
    return status;
  }
  // A hook that does work comes after the drain, and must still have all the time that it had.
  const seconds added = has_work ? window : window - usable;
  if (added > seconds(0) && grace < seconds::max() - added) {
    spec.Set(kGrace, yaml::Node::Number((grace + added).count()));
    Annotate(pod, kAddedGraceAnnotation, yaml::Node::String(std::to_string(added.count())));
  }
  return options;
}

void RestoreGrace(yaml::Node& pod) {
  const int64_t added = pod["metadata"]["annotations"][kAddedGraceAnnotation].number();
  const int64_t grace = pod["spec"][kGrace].number();
  if (added > 0 && added < grace) pod.Ensure("spec").Set(kGrace, yaml::Node::Number(grace - added));
  Annotate(pod, kAddedGraceAnnotation, {});
}

}  // namespace outrider::inject
