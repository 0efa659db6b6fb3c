// Finds the ConfigMap that `--config-map` names, and checks the config in it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "control/inject/injection.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// Holds pointers to the ConfigMaps of the input, which must outlive it.
class ConfigMaps {
 public:
  void Add(const yaml::Node& config_map);

  // Completes NAME[:KEY] with its key, and checks the config if the ConfigMap is in the input.
  absl::Status Resolve(const yaml::Node& workload, std::string& reference, Notes& notes);

 private:
  absl::Status Check(const yaml::Node& config_map, const std::string& key, Notes& notes);

  std::map<std::string, std::multimap<std::string, const yaml::Node*>> by_name_and_namespace_;
  std::set<const yaml::Node*> checked_;  // Configs that need no second check.
};

}  // namespace outrider::inject
