#include "control/remote/exec_plugin.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace outrider::remote {
namespace {

TEST(ExecPlugin, OneThatDoesNotEndIsKilled) {
  const absl::Status status =
      RunPlugin({.command = "sleep", .arguments = {"1000"}}, std::chrono::seconds(0)).status();
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("did not end in 0s"));
}

}  // namespace
}  // namespace outrider::remote
