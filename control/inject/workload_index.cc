#include "control/inject/workload_index.h"

#include <algorithm>
#include <utility>

namespace outrider::inject {
namespace {

constexpr char kAnywhere[] = "*";

}  // namespace

WorkloadIndex::WorkloadIndex(std::vector<Workload>& workloads) {
  for (Workload& workload : workloads) {
    for (const std::string& space : {NamespaceOf(*workload.object), std::string(kAnywhere)}) {
      lists_[{space, "", ""}].push_back(&workload);
      for (const yaml::Node& label : workload.labels().children) {
        lists_[{space, label.key, label.text}].push_back(&workload);
      }
    }
  }
}

void WorkloadIndex::Find(const std::string& space, const std::string& key, const std::string& value,
                         Lists& lists) const {
  const auto add = [&](const std::string& scope) {
    const auto list = lists_.find({scope, key, value});
    if (list != lists_.end()) lists.push_back(&list->second);
  };
  if (space.empty()) return add(kAnywhere);
  add(space);
  add("");  // An object that names no namespace may be applied to any.
}

std::vector<Workload*> WorkloadIndex::Select(const std::string& space,
                                             const yaml::Node& selector) const {
  // Each choice is a set of lists that together hold every match, so the smallest will do.
  std::vector<Lists> choices;
  Find(space, "", "", choices.emplace_back());
  for (const yaml::Node& label : selector["matchLabels"].children) {
    Find(space, label.key, label.text, choices.emplace_back());
  }
  for (const yaml::Node& expression : selector["matchExpressions"].children) {
    if (expression["operator"].text != "In") continue;
    Lists& lists = choices.emplace_back();
    for (const yaml::Node& value : expression["values"].children) {
      Find(space, expression["key"].text, value.text, lists);
    }
  }
  const auto size = [](const Lists& lists) {
    size_t sum = 0;
    for (const std::vector<Workload*>* list : lists) sum += list->size();
    return sum;
  };
  std::vector<Workload*> selected;
  for (const std::vector<Workload*>* list : *std::ranges::min_element(choices, {}, size)) {
    for (Workload* workload : *list) {
      if (Matches(selector, workload->labels())) selected.push_back(workload);
    }
  }
  std::ranges::sort(selected);
  selected.erase(std::unique(selected.begin(), selected.end()), selected.end());
  return selected;
}

}  // namespace outrider::inject
