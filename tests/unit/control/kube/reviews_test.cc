#include "control/kube/reviews.h"

#include <gtest/gtest.h>

#include <string>

#include "tests/unit/control/kube/scripted_api.h"

namespace outrider::kube {
namespace {

TEST(ReviewsTest, ATokenIsValidOnlyIfTheServerConfirmsItsAudience) {
  const auto is_valid = [](const std::string& status) {
    ScriptedApi api;
    api.Reply(ParseJson(R"({"status":)" + status + "}"));
    return ReviewToken(api, "token", "ours")->has_value();
  };
  EXPECT_TRUE(is_valid(R"({"authenticated":true,"audiences":["ours"]})"));
  EXPECT_FALSE(is_valid(R"({"authenticated":true,"audiences":["theirs"]})"));
  EXPECT_FALSE(is_valid(R"({"authenticated":true})"));
  EXPECT_FALSE(is_valid(R"({"audiences":["ours"]})"));
}

TEST(ReviewsTest, AccessIsReviewedForTheWholeUserThatTheTokenNamed) {
  ScriptedApi api;
  api.Reply(ParseJson(R"({"status":{"authenticated":true,"user":
      {"username":"a\"b","uid":"1","groups":["x","y"],"extra":{"scope":["z"]}}}})"));
  api.Reply(ParseJson(R"({"status":{"allowed":true}})"));
  api.Reply(ParseJson(R"({"status":{}})"));
  const User user = **ReviewToken(api, "token", "");
  const Access access = {.verb = "get", .resource = "pods", .its_namespace = "shop", .name = "a"};
  EXPECT_TRUE(*ReviewAccess(api, user, access));
  EXPECT_FALSE(*ReviewAccess(api, user, access));
  EXPECT_EQ(api.requests()[0].body, R"({"spec":{"token":"token"}})");
  EXPECT_EQ(api.requests()[1].body,
            R"({"spec":{"extra":{"scope":["z"]},"groups":["x","y"],"resourceAttributes":)"
            R"({"group":"","name":"a","namespace":"shop","resource":"pods","subresource":"",)"
            R"("verb":"get"},"uid":"1","user":"a\"b"}})");
}

}  // namespace
}  // namespace outrider::kube
