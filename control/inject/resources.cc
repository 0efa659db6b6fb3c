#include "control/inject/resources.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace outrider::inject {
namespace {

constexpr char kBurstable[] = R"(
requests: {cpu: 50m, memory: 32Mi}
limits: {cpu: "1", memory: 256Mi}
)";

// A whole CPU would be set aside for the sidecar alone by the kubelet's static policy.
constexpr char kGuaranteed[] = R"(
requests: {cpu: 500m, memory: 256Mi}
limits: {cpu: 500m, memory: 256Mi}
)";

constexpr auto kResourceNames = std::to_array<const char*>({"cpu", "memory"});

constexpr auto kQuantityUnits = std::to_array<std::pair<const char*, double>>({{"m", 1e-3},
                                                                               {"k", 1e3},
                                                                               {"M", 1e6},
                                                                               {"G", 1e9},
                                                                               {"T", 1e12},
                                                                               {"Ki", 0x1p10},
                                                                               {"Mi", 0x1p20},
                                                                               {"Gi", 0x1p30},
                                                                               {"Ti", 0x1p40}});

// In thousandths, as Kubernetes keeps a quantity. 0 if it is none.
double Thousandths(const yaml::Node& quantity) {
  absl::string_view text = quantity.text;
  const auto unit = std::ranges::find_if(
      kQuantityUnits, [&text](const auto& each) { return absl::ConsumeSuffix(&text, each.first); });
  double count = 0;
  if (!absl::SimpleAtod(text, &count)) return 0;
  return std::round(count * 1000 * (unit != kQuantityUnits.end() ? unit->second : 1));
}

bool IsGuaranteed(const yaml::Node& container) {
  return std::ranges::all_of(kResourceNames, [&container](const char* name) {
    const yaml::Node& request = container["resources"]["requests"][name];
    const double limit = Thousandths(container["resources"]["limits"][name]);
    return limit > 0 && (request.is_null() || Thousandths(request) == limit);
  });
}

}  // namespace

void FitResources(const yaml::Node& spec, yaml::Node& sidecar) {
  static const yaml::Node kUsual = yaml::Node::Literal(kBurstable);
  yaml::Node& resources = sidecar.Ensure("resources");
  if (resources.is_null()) {
    const bool is_guaranteed = std::ranges::all_of(spec["containers"].children, IsGuaranteed) &&
                               std::ranges::all_of(spec["initContainers"].children, IsGuaranteed);
    sidecar.Set("resources", is_guaranteed ? yaml::Node::Literal(kGuaranteed) : kUsual);
  } else if (resources != kUsual) {
    return;
  }
  // What is set for the whole pod is shared by its containers, whose own figures may not exceed it.
  for (const char* name : kResourceNames) {
    const yaml::Node& whole = spec["resources"];
    if (whole["requests"][name].is_null() && whole["limits"][name].is_null()) continue;
    for (const char* list : {"requests", "limits"}) {
      resources.Ensure(list).Erase(name);
      resources.EraseIfEmpty(list);
    }
  }
}

}  // namespace outrider::inject
