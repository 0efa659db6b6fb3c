#include "control/inject/port_rule.h"

#include <algorithm>

namespace outrider::inject {

PortRule::PortRule(const yaml::Node& rule) {
  if (rule["ports"].children.empty()) ranges_.emplace(1, kLastPort);
  for (const yaml::Node& entry : rule["ports"].children) {
    const yaml::Node& port = entry["port"];
    if (!IsTcp(entry)) continue;
    if (port.is_null()) {
      ranges_.emplace(1, kLastPort);
    } else if (port.number() == 0) {
      names_.insert(port.text);
    } else if (entry["endPort"].is_null()) {
      numbers_.insert(port.number());
    } else {
      ranges_.emplace(port.number(), entry["endPort"].number());
    }
  }
}

bool PortRule::Admits(int64_t number) const {
  return Lists(number) || std::ranges::any_of(ranges_, [number](const auto& range) {
           return range.first <= number && number <= range.second;
         });
}

bool PortRule::AdmitsByName(const Workload& workload, int64_t application) const {
  return !names_.empty() && std::ranges::any_of(workload.NamesOf(application),
                                                [this](const auto& name) { return Admits(name); });
}

}  // namespace outrider::inject
