#include "control/inject/hook_script.h"

#include <gtest/gtest.h>

#include <chrono>
#include <optional>

#include "control/yaml/node.h"

namespace outrider::inject {
namespace {

using std::chrono::seconds;

yaml::Node ShellHook(const char* script) {
  yaml::Node hook = yaml::Node::Literal("exec: {command: [/bin/sh, -ec]}");
  hook.Ensure("exec").Ensure("command").Append(yaml::Node::String(script));
  return hook;
}

TEST(HookScriptTest, SleepsAddUpAndAreRoundedUp) {
  EXPECT_EQ(SleepOf(yaml::Node::Literal("sleep: {seconds: 5}")), seconds(5));
  EXPECT_EQ(SleepOf(yaml::Node::Literal("exec: {command: [busybox, sleep, 1m]}")), seconds(60));
  EXPECT_EQ(SleepOf(ShellHook("echo 'a; b' && sleep 2s; sleep 0.5 # sleep 9")), seconds(3));
}

TEST(HookScriptTest, AHookThatDoesAnythingElseIsNoSleep) {
  for (const char* script : {"sleep 5; nginx -s quit", "sleep $DELAY", "echo > /tmp/x; sleep 5"}) {
    EXPECT_EQ(SleepOf(ShellHook(script)), std::nullopt) << script;
  }
  EXPECT_EQ(SleepOf(yaml::Node::Literal("httpGet: {path: /quit, port: 80}")), std::nullopt);
}

TEST(HookScriptTest, TheWaitMustComeFirstInTheForegroundAndOnTheAdminPort) {
  EXPECT_TRUE(WaitsForDrainFirst(ShellHook("sleep 1; curl localhost:7690/drained; quit"), 7690));
  for (const char* script :
       {"quit; curl localhost:7690/drained", "curl localhost:7690/drained & quit",
        "curl localhost:7691/drained", "echo localhost:7690/drained"}) {
    EXPECT_FALSE(WaitsForDrainFirst(ShellHook(script), 7690)) << script;
  }
}

}  // namespace
}  // namespace outrider::inject
