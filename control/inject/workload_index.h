// Looks up workloads by label.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "control/inject/workload.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Finds the workloads that a selector matches without trying each. They must outlive it.
class WorkloadIndex {
 public:
  explicit WorkloadIndex(std::vector<Workload>& workloads);

  // The matching workloads that may be in the namespace `space`, or in any if that is empty, in the
  // input's order.
  std::vector<Workload*> Select(const std::string& space, const yaml::Node& selector) const;

 private:
  // A namespace or kAnywhere, and a label's key and value. An empty key stands for every workload.
  using Key = std::tuple<std::string, std::string, std::string>;
  using Lists = std::vector<const std::vector<Workload*>*>;

  void Find(const std::string& space, const std::string& key, const std::string& value,
            Lists& lists) const;

  std::map<Key, std::vector<Workload*>> lists_;
};

}  // namespace outrider::inject
