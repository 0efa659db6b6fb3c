#include "control/config/fleet/policy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/policy_file.h"
#include "control/config/fleet/selector.h"

namespace outrider::fleet {
namespace {

using ::testing::HasSubstr;

constexpr char kPolicy[] = R"(apiVersion: outrider.internal/v1alpha1
kind: ProxyPolicy
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  config: {options: {http2: {max_concurrent_streams: 500}}}
  rollout: {canaryPercent: 10, pause: 10s, maxErrorRate: 0.01}
)";

auto ParseWith(absl::string_view from, absl::string_view to) {
  return ParsePolicies("p.yaml", absl::StrReplaceAll(kPolicy, {{from, to}}), "");
}

v1::Policy Sample() { return ParsePolicies("", kPolicy, "")->front(); }

std::string Error(const absl::Status& status) { return std::string(status.message()); }

TEST(SelectorTest, MatchesAsKubernetesDoes) {
  Labels labels;
  ASSERT_TRUE(AddLabel("app=web", labels).ok());
  ASSERT_TRUE(AddLabel("example.com/empty=", labels).ok());
  for (const char* text : {"app=web", "app == web , !x", "zone!=a", "app in (db, web),app",
                           "zone notin (a,b)", "example.com/empty="}) {
    EXPECT_TRUE(Matches(*ParseSelector(text), labels)) << text;
  }
  for (const char* text : {"app=Web", "app=web,zone", "!app", "app notin (web)", "zone="}) {
    EXPECT_FALSE(Matches(*ParseSelector(text), labels)) << text;
  }
  for (const char* text : {"", ",", "app=web,", "=web", "app web", "app in (a", "!app=web",
                           "app=a=b", "app=*", "/app", "app:web"}) {
    EXPECT_FALSE(ParseSelector(text).ok()) << text;
  }
}

TEST(PolicyFileTest, OtherSpellingsGiveTheSameSpec) {
  for (const auto& [from, to] :
       {std::pair("\n", "\r\n"), std::pair("apiV", "\xef\xbb\xbf---\napiV"),
        std::pair("max_concurrent_streams: 500", "maxConcurrentStreams: '500'"),
        std::pair("name: web}", "name: web, uid: u, managedFields: [{}]}\nstatus: {a: b}")}) {
    const auto policies = ParseWith(from, to);
    ASSERT_TRUE(policies.ok()) << policies.status();
    EXPECT_TRUE(SameSpec(policies->front().spec(), Sample().spec())) << to;
  }
}

TEST(PolicyFileTest, ErrorsNameTheLineAndTheCause) {
  const auto error = [](auto from, auto to) { return Error(ParseWith(from, to).status()); };
  EXPECT_THAT(error("_streams", "_stream"), HasSubstr("p.yaml:6:30: unknown option"));
  EXPECT_THAT(error("pause", "paus"), HasSubstr("did you mean \"pause\"?"));
  EXPECT_THAT(error("0.01", "5"), HasSubstr("p.yaml:7:58: spec.rollout.maxErrorRate: must be"));
  EXPECT_THAT(error("0.01", "nan"), HasSubstr("maxErrorRate"));
  EXPECT_THAT(error("10,", "10%,"), HasSubstr("whole number"));
  EXPECT_THAT(error("{matchLabels: {app: web}}", ""), HasSubstr("needs a selector"));
  EXPECT_THAT(error("app: web", "app: web, app: db"), HasSubstr("repeated key"));
  EXPECT_THAT(error("name: web", "name: ../x"), HasSubstr("metadata.name"));
  EXPECT_THAT(error("ProxyPolicy", "Pod"), HasSubstr("must be ProxyPolicy"));
  EXPECT_THAT(error("0.01}\n", std::string("0.01}\n---\n") + kPolicy),
              HasSubstr("a second policy"));
  EXPECT_THAT(error(kPolicy, "# nothing"), HasSubstr("no policy"));
}

TEST(PolicyTest, AConfigMayBeNestedSixteenDeep) {
  const auto validate = [](size_t lists) {
    v1::Policy policy = Sample();
    const std::string json = R"({"x-a":)" + std::string(lists, '[') + std::string(lists, ']') + "}";
    EXPECT_TRUE(
        FromJson(json, UnknownFields::kRefuse, *policy.mutable_spec()->mutable_config()).ok());
    return Error(ValidatePolicy(policy));
  };
  EXPECT_EQ(validate(15), "");
  EXPECT_EQ(validate(16), R"(spec.config: "x-a" is nested more than 16 deep)");
}

}  // namespace
}  // namespace outrider::fleet
