#include "proxy/http/head.h"

#include <gtest/gtest.h>

#include <string>

namespace outrider {
namespace {

HeadPtr HeadWith(std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  HeadPtr head = Head::New();
  for (const auto& [name, value] : fields) head->Add(name, value);
  return head;
}

std::string Fields(const Head& head) {
  std::string text;
  for (const Head::Field& field : head.fields()) {
    text.append(head.View(field.name)).append("=").append(head.View(field.value)).append("|");
  }
  return text;
}

TEST(Head, KeepsOrderSpellingAndRepeats) {
  const HeadPtr head = HeadWith({{"SOAPAction", "a"}, {"CDN-LOOP", "b"}, {"cdn-loop", "c"}});
  EXPECT_EQ(Fields(*head), "SOAPAction=a|CDN-LOOP=b|cdn-loop=c|");
  EXPECT_EQ(head->Value(FieldId::kCdnLoop), "b");
  EXPECT_EQ(head->Value(FieldId::kCookie), "");
}

TEST(Head, JoinsRepeatsInThePlaceOfTheFirstAndSkipsEmptyOnes) {
  const HeadPtr head = HeadWith(
      {{"CDN-Loop", ""}, {"A", "1"}, {"cdn-loop", "a"}, {"cdn-loop", ""}, {"cdn-loop", "b"}});
  head->Join(FieldId::kCdnLoop, ", ", "ours");
  EXPECT_EQ(Fields(*head), "CDN-Loop=a, b, ours|A=1|");
}

TEST(Head, JoinSurvivesTheBufferMovingUnderIt) {
  const std::string crumb(900, 'c');
  const HeadPtr head = Head::New();
  std::string joined = crumb;
  head->Add("cookie", crumb);
  for (int i = 0; i < 16; ++i) {
    head->Add("cookie", crumb);
    joined += "; " + crumb;
  }
  head->Join(FieldId::kCookie, "; ");
  EXPECT_TRUE(Fields(*head) == "cookie=" + joined + "|");
}

TEST(Head, RemoveTakesEveryCopyAndNothingElse) {
  const HeadPtr head = HeadWith({{"cdn-loop", "a"}, {"cookie", "b"}, {"CDN-Loop", "c"}});
  head->Remove(FieldId::kCdnLoop);
  EXPECT_EQ(Fields(*head), "cookie=b|");
  EXPECT_FALSE(head->Has(FieldId::kCdnLoop));
  EXPECT_TRUE(head->Has(FieldId::kCookie));
}

TEST(Head, ACopyOfItsFieldsOutlastsItAndKeepsWhatMayNotBeIndexed) {
  HeadPtr head = HeadWith({{"CDN-Loop", "a"}});
  head->Add({head->Store("token"), head->Store("b"), FieldId::kOther, /*never_indexed=*/true});
  const HeadPtr copy = head->CopyFields();
  head = HeadWith({{"other", "fields"}});
  EXPECT_EQ(Fields(*copy), "CDN-Loop=a|token=b|");
  EXPECT_TRUE(copy->Has(FieldId::kCdnLoop));
  EXPECT_TRUE(copy->fields().back().never_indexed);
}

TEST(Head, ARecycledOneKeepsNothingOfTheLastRequest) {
  HeadPtr head = HeadWith({{"cookie", "secret"}});
  head->control() = {.method = head->Store("POST"), .content_length = 5};
  const Head* const first = head.get();
  head.reset();
  head = Head::New();
  ASSERT_EQ(head.get(), first);
  EXPECT_EQ(Fields(*head), "");
  EXPECT_FALSE(head->Has(FieldId::kCookie));
  EXPECT_EQ(head->method(), "");
  EXPECT_EQ(head->control().content_length, std::nullopt);
}

// RFC 9110 §10.1.1.
TEST(Head, AnHttp10RequestExpectsNoContinue) {
  const HeadPtr head = HeadWith({{"Expect", "100-Continue"}});
  EXPECT_TRUE(head->ExpectsContinue());
  head->control().version = HttpVersion::k10;
  EXPECT_FALSE(head->ExpectsContinue());
}

}  // namespace
}  // namespace outrider
