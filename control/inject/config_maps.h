#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "control/inject/injection.h"

namespace outrider {

// The ConfigMaps of the input, which must outlive this.
class ConfigMaps {
 public:
  void Add(const Yaml& config_map);

  // Completes NAME[:KEY] with its key, and checks the config if the ConfigMap is in the input.
  absl::Status Resolve(const Yaml& workload, std::string& reference, Notes& notes);

 private:
  absl::Status Check(const Yaml& config_map, const std::string& key, Notes& notes);

  std::map<std::string, std::multimap<std::string, const Yaml*>> by_name_and_namespace_;
  std::set<const Yaml*> checked_;  // The values of their keys.
};

}  // namespace outrider
