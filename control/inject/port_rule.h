#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "control/inject/workload.h"

namespace outrider {

// The TCP ports that one rule of a NetworkPolicy admits.
class PortRule {
 public:
  explicit PortRule(const Yaml& rule);

  bool Admits(int64_t number) const;
  bool Admits(const std::string& name) const { return names_.contains(name); }

  // By a name that the workload has for that port, and that passes to the proxy's.
  bool AdmitsByName(const Workload& workload, int64_t application) const;

  // By itself, and not in a range.
  bool Lists(int64_t number) const { return numbers_.contains(number); }

  auto operator<=>(const PortRule&) const = default;

 private:
  std::set<int64_t> numbers_;
  std::set<std::pair<int64_t, int64_t>> ranges_;
  std::set<std::string> names_;
};

}  // namespace outrider
