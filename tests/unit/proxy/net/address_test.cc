#include "proxy/config/address.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace outrider {
namespace {

using ::testing::FieldsAre;
using ::testing::HasSubstr;

AddressText Parsed(std::string_view text) { return AddressText::Parse(text).value(); }
Address Resolved(std::string_view text) { return Address::Resolve(Parsed(text)).value().front(); }

std::string Refusal(std::string_view text) {
  const absl::Status status = AddressText::Parse(text).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
  return std::string(status.message());
}

TEST(AddressText, ReadsEachForm) {
  EXPECT_THAT(Parsed("127.0.0.1:80"), FieldsAre("127.0.0.1", 80, ""));
  EXPECT_THAT(Parsed("my_app-1.svc.:65535"), FieldsAre("my_app-1.svc.", 65535, ""));
  EXPECT_THAT(Parsed(":0"), FieldsAre("", 0, ""));
  EXPECT_THAT(Parsed("[::1]:80"), FieldsAre("::1", 80, ""));
  EXPECT_THAT(Parsed("[fe80::1%eth0]:80"), FieldsAre("fe80::1%eth0", 80, ""));
  EXPECT_THAT(Parsed("unix:app:1.sock"), FieldsAre("", 0, "app:1.sock"));
  EXPECT_THAT(Parsed("unix:///run/app.sock"), FieldsAre("", 0, "/run/app.sock"));
}

TEST(AddressText, ShowsTheFormsWhenGivenSomethingElse) {
  for (const char* text : {"", "8080", "localhost", "[::1]", "http://localhost:80"}) {
    EXPECT_THAT(Refusal(text), HasSubstr("HOST:PORT"));
  }
}

TEST(AddressText, RefusesAPortThatIsNotANumberInRange) {
  for (const char* text : {"a:", "a:65536", "a:-1", "a:+1", "a:http", "a: 80", "a:80/", "a:0x50"}) {
    EXPECT_THAT(Refusal(text), HasSubstr("0 to 65535"));
  }
}

TEST(AddressText, RefusesAHostThatIsNoNameOrAddress) {
  for (const char* text : {"::1:80", "[]:80", "[name]:80", "[::1:80", "a b:80", "user@a:80"}) {
    EXPECT_THAT(Refusal(text), HasSubstr("IPv6 address in brackets"));
  }
  EXPECT_THAT(Refusal(std::string(254, 'a') + ":80"), HasSubstr("host"));
}

TEST(AddressText, RefusesAUnixPathThatWouldBeCutShort) {
  const std::string longest = "unix:" + std::string(107, 'a');
  EXPECT_EQ(Resolved(longest).ToString(), longest);
  EXPECT_THAT(Refusal(longest + "a"), HasSubstr("107 bytes"));
  EXPECT_THAT(Refusal({"unix:a\0b", 8}), HasSubstr("NUL"));
  EXPECT_THAT(Refusal("unix:"), HasSubstr("path"));
}

TEST(Address, PrintsAsItIsWritten) {
  for (const char* text : {"255.255.255.255:65535", "0.0.0.0:0", "[2001:db8::1]:443", "unix:/a"}) {
    EXPECT_EQ(Resolved(text).ToString(), text);
  }
}

TEST(Address, OnlyLoopbackIsLoopback) {
  for (const char* text : {"127.0.0.1:1", "127.255.0.9:1", "[::1]:1"}) {
    EXPECT_TRUE(Resolved(text).IsLoopback()) << text;
  }
  for (const char* text : {":1", "[::]:1", "128.0.0.1:1", "1.0.0.127:1", "[::2]:1"}) {
    EXPECT_FALSE(Resolved(text).IsLoopback()) << text;
  }
}

TEST(PeerAddress, ShowsAnIpv4ClientOfADualStackSocketAsIpv4) {
  PeerAddress::TextBuffer buffer;
  EXPECT_EQ(PeerAddress(Resolved("[::ffff:192.0.2.1]:80")).Host(buffer), "192.0.2.1");
}

TEST(PeerAddress, AUnixPeerHasNoHost) {
  PeerAddress::TextBuffer buffer;
  EXPECT_EQ(PeerAddress(Resolved("unix:/a")).Host(buffer), "");
}

}  // namespace
}  // namespace outrider
