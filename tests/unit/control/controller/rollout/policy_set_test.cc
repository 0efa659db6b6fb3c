#include "control/controller/rollout/policy_set.h"

#include <gtest/gtest.h>

#include <string>

namespace outrider::rollout {
namespace {

PolicySet::Changes::value_type PutNamed(const std::string& its_namespace, const std::string& name) {
  v1::Policy policy;
  policy.mutable_metadata()->set_namespace_(its_namespace);
  policy.mutable_metadata()->set_name(name);
  return PolicySet::Put(policy);
}

TEST(PolicySetTest, AChangeCopiesOnlyItsNamespaceAndLeavesTheOldSetAsItWas) {
  const PolicySet before = PolicySet().With({PutNamed("a", "x"), PutNamed("b", "x")}, 1);
  const PolicySet after = before.With({{{"b", "x"}, nullptr}, PutNamed("b", "y")}, 2);
  EXPECT_EQ(&after.In("a"), &before.In("a"));
  EXPECT_EQ(after.Find({"b", "x"}), nullptr);
  EXPECT_NE(after.Find({"b", "y"}), nullptr);
  EXPECT_NE(before.Find({"b", "x"}), nullptr);
  EXPECT_EQ(before.Find({"b", "y"}), nullptr);
  EXPECT_EQ(after.All().size(), 2U);
}

}  // namespace
}  // namespace outrider::rollout
