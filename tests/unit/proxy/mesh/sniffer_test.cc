#include "proxy/mesh/sniffer.h"

#include <gtest/gtest.h>

#include <string_view>

namespace outrider::mesh {
namespace {

using namespace std::string_view_literals;
using enum Sniffer::Verdict;

Sniffer::Verdict VerdictOn(std::string_view bytes) {
  Sniffer sniffer;
  sniffer.Feed(bytes);
  return sniffer.verdict();
}

TEST(Sniffer, KnowsARequestAsSoonAsItsTargetBegins) {
  for (const auto start : {"GET /"sv, "POST /a HTTP/1.1\r\n"sv, "\r\nPUT /"sv, "GET http://"sv,
                           "OPTIONS * HTTP/"sv, "CONNECT db:5432 HTTP/"sv, "PROPFIND /a HTTP/"sv}) {
    EXPECT_EQ(VerdictOn(start), kHttp1) << start;
  }
  EXPECT_EQ(VerdictOn("PRI * HTTP/2.0\r\n"), kHttp2);
}

TEST(Sniffer, TakesForHttpWhatOnlyALenientServerWould) {
  for (const auto line : {"get /a http/1.1\n"sv, " GET\t/a\tHTTP/1.0\r\n"sv, "GET /a\r\n"sv,
                          "x\na\nHTTP/1.1\r\n"sv, "GET\x85q\xa0HTTP/1.1\r\n"sv}) {
    EXPECT_EQ(VerdictOn(line), kHttp1) << line;
  }
}

TEST(Sniffer, KnowsOtherProtocolsByTheirFirstMessage) {
  for (const auto message :
       {"\0\0\0\x08\x04\xd2\x16\x2f"sv, "\x16\x03\x01"sv, "*1\r\n$4\r\nPING\r\n"sv, "GET key\r\n"sv,
        "get /key\r\n"sv, "OPTIONS * RTSP/1.0\r\n"sv, "AMQP\0\0\x09\x01"sv, "{\"a\": 1}"sv,
        "SSH-2.0-x\r\n"sv, "10.0.0.1 - - \"GET / HTTP/1.1\" 200\n"sv,
        "INFO /var/log is full\n"sv}) {
    EXPECT_EQ(VerdictOn(message), kOther) << message;
  }
}

TEST(Sniffer, WaitsOnlyForWhatLooksLikeTheStartOfARequest) {
  for (const auto start : {"G"sv, "POS"sv, "GET "sv, "PRI * HT"sv, "PROPFIND /a"sv}) {
    EXPECT_EQ(VerdictOn(start), kLikelyHttp) << start;
  }
  for (const auto start : {"PING"sv, "hello "sv, "CONNECT\n"sv, "\r\n"sv, "GETS"sv}) {
    EXPECT_EQ(VerdictOn(start), kUnlikelyHttp) << start;
  }
}

TEST(Sniffer, TellsAnHttpServersUnaskedWordsFromAGreeting) {
  EXPECT_TRUE(IsHttpServersGreeting(Chain("\0\0\6\4\0\0\0\0\0\0\3\0\0\0d"sv)));
  EXPECT_TRUE(IsHttpServersGreeting(Chain("HTTP/1.1 408 Request Timeout\r\n")));
  EXPECT_FALSE(IsHttpServersGreeting(Chain("J\0\0\0\n8.0.36\0"sv)));
  EXPECT_FALSE(IsHttpServersGreeting(Chain("220 mail ESMTP\r\n")));
}

}  // namespace
}  // namespace outrider::mesh
