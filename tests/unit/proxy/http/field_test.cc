#include "proxy/http/field.h"

#include <gtest/gtest.h>

#include <string>

#include "proxy/http/status.h"

namespace outrider {
namespace {

// RFC 9110 §5.1.
TEST(FieldName, IsKnownInAnyLetterCase) {
  EXPECT_EQ(IdentifyField("content-length"), FieldId::kContentLength);
  EXPECT_EQ(IdentifyField("Transfer-Encoding"), FieldId::kTransferEncoding);
  EXPECT_EQ(IdentifyField("TE"), FieldId::kTe);
}

TEST(FieldName, ANearMissIsAnotherField) {
  for (const char* name : {"", "hos", "hosts", "hose", "(ost", "content\rlength", "content_type"}) {
    EXPECT_EQ(IdentifyField(name), FieldId::kOther) << name;
  }
}

TEST(FieldName, UnderscoresDoNotDisguiseWhatTheProxyVouchesFor) {
  EXPECT_EQ(IdentifyField("X_Forwarded-Client_Cert"), FieldId::kXForwardedClientCert);
}

// §5.6.2.
TEST(Token, IsVisibleAsciiWithoutDelimiters) {
  constexpr std::string_view kDelimiters = "\"(),/:;<=>?@[\\]{}";
  for (int byte = 0; byte < 256; ++byte) {
    const auto c = static_cast<char>(byte);
    const bool allowed = byte > ' ' && byte < 0x7f && kDelimiters.find(c) == kDelimiters.npos;
    EXPECT_EQ(IsToken(std::string("a") + c), allowed) << byte;
  }
  EXPECT_FALSE(IsToken(""));
}

// §5.5. The check works a word at a time, so position and neighbours matter.
TEST(FieldValue, RefusesExactlyNulCrAndLfAtEveryPosition) {
  for (const char filler : {'a', '\t', '\x80', '\xff'}) {
    for (size_t at = 0; at < 20; ++at) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string value(20, filler);
        value[at] = static_cast<char>(byte);
        ASSERT_EQ(IsFieldValue(value), byte != 0 && byte != '\r' && byte != '\n')
            << byte << " at " << at;
      }
    }
  }
}

// §5.6.1.
TEST(FieldList, MatchesWholeElementsInAnyCaseAndSkipsEmptyOnes) {
  EXPECT_TRUE(ListContains("keep-alive,\tUpgrade ", "upgrade"));
  EXPECT_TRUE(ListContains(", ,close,", "close"));
  EXPECT_FALSE(ListContains("closed, not close", "close"));
  EXPECT_FALSE(ListContains("", "close"));
}

// §8.6.
TEST(Decimal, IsDigitsOnlyAndBelowTwoToTheSixtyThird) {
  EXPECT_EQ(ParseDecimal("007"), 7);
  EXPECT_EQ(ParseDecimal("9223372036854775807"), 9223372036854775807U);
  for (const char* text :
       {"", "+1", "-1", " 1", "1 ", "0x1", "1e3", "9223372036854775808", "18446744073709551617"}) {
    EXPECT_EQ(ParseDecimal(text), std::nullopt) << text;
  }
}

// §4.2.4, §7.2.
TEST(Authority, HasNoUserPathOrSpace) {
  for (const char* text : {"", "example.com", "my_app:8080", "[::1]:80", "caf%C3%A9.example"}) {
    EXPECT_TRUE(IsAuthority(text)) << text;
  }
  for (const char* text : {"user@a", "a/b", "a?b", "a#b", "a\\b", "a b", "a\r\n"}) {
    EXPECT_FALSE(IsAuthority(text)) << text;
  }
}

TEST(Target, HoldsNothingThatWouldEndARequestLine) {
  EXPECT_TRUE(IsTarget("/a%2Fb//c?d={e}|caf\xc3\xa9"));
  for (const char* text : {"", "/a b", "/a\tb", "/a\r", "/a\n", "/\x7f"}) {
    EXPECT_FALSE(IsTarget(text)) << text;
  }
}

// §9.1, §9.2.2.
TEST(Method, IsIdempotentOnlyIfTheRfcSaysSoInThatLetterCase) {
  for (const char* method : {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"}) {
    EXPECT_TRUE(IsIdempotent(method)) << method;
  }
  for (const char* method : {"POST", "PATCH", "CONNECT", "get"}) {
    EXPECT_FALSE(IsIdempotent(method)) << method;
  }
}

// §15.
TEST(ReasonPhrase, IsEmptyForAnUnregisteredStatus) {
  EXPECT_EQ(ReasonPhrase(100), "Continue");
  EXPECT_EQ(ReasonPhrase(511), "Network Authentication Required");
  for (const uint16_t status : {0, 299, 999}) EXPECT_EQ(ReasonPhrase(status), "");
}

}  // namespace
}  // namespace outrider
