// The ports of one NetworkPolicy rule, in a form that is quick to search.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "control/inject/workload.h"
#include "control/yaml/node.h"

namespace outrider::inject {

// The TCP ports that one rule of a NetworkPolicy admits.
class PortRule {
 public:
  explicit PortRule(const yaml::Node& rule);

  bool Admits(int64_t number) const;
  bool Admits(const std::string& name) const { return names_.contains(name); }

  // Whether the rule names that port by a name which injection gives to the proxy's port.
  bool AdmitsByName(const Workload& workload, int64_t application) const;

  // Whether the rule has this very number, and not merely a range that holds it.
  bool Lists(int64_t number) const { return numbers_.contains(number); }

  auto operator<=>(const PortRule&) const = default;

 private:
  std::set<int64_t> numbers_;
  std::set<std::pair<int64_t, int64_t>> ranges_;
  std::set<std::string> names_;
};

}  // namespace outrider::inject
