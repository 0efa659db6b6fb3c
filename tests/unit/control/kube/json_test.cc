#include "control/kube/json.h"

#include <gtest/gtest.h>

#include <string>

namespace outrider::kube {
namespace {

TEST(JsonTest, AFieldThatIsMissingOrOfAnotherTypeReadsAsEmpty) {
  const Json json = *ParseJson(R"({"text":"a","list":[1],"number":5})");
  EXPECT_EQ(TextAt(json, {"text"}), "a");
  EXPECT_EQ(IntegerAt(json, {"number"}), 5);
  EXPECT_EQ(TextAt(json, {"number"}), "");
  EXPECT_EQ(TextAt(json, {"list", "below", "that"}), "");
  EXPECT_EQ(IntegerAt(json, {"text"}), 0);
  EXPECT_FALSE(IsTrueAt(json, {"number"}));
  EXPECT_TRUE(ArrayAt(json, {"text"}).empty());
  EXPECT_TRUE(ObjectAt(json, {"list"}).empty());
}

TEST(JsonTest, MalformedTextIsAnError) {
  for (const char* text : {"", "<html>", R"({"a":)", "{} {}", "1e999", "\"\xff\""}) {
    EXPECT_TRUE(absl::IsDataLoss(ParseJson(text).status())) << text;
  }
}

TEST(JsonTest, WhatIsNestedTooDeepReadsAsNull) {
  const auto nested = [](size_t levels, const std::string& inner) {
    return std::string(levels, '[') + inner + std::string(levels, ']');
  };
  EXPECT_EQ(FormatJson(*ParseJson(nested(kMaxJsonDepth, "1"))), nested(kMaxJsonDepth, "1"));
  EXPECT_EQ(FormatJson(*ParseJson(nested(100'000, "1"))), nested(kMaxJsonDepth, "null"));
}

TEST(JsonTest, AnyBytesCanBeWrittenToAnyField) {
  Json json = *ParseJson(R"({"a":[]})");
  MakeField(json, {"a", "b"}) = "\"\n\xff";
  EXPECT_EQ(FormatJson(json), "{\"a\":{\"b\":\"\\\"\\n\xef\xbf\xbd\"}}");
}

}  // namespace
}  // namespace outrider::kube
