#include "proxy/config/endpoint_url.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace outrider {
namespace {

using ::testing::FieldsAre;
using ::testing::HasSubstr;
using Scheme = EndpointUrl::Scheme;

EndpointUrl Parsed(std::string_view url) { return EndpointUrl::Parse(url).value(); }

std::string Refusal(std::string_view url) {
  const absl::Status status = EndpointUrl::Parse(url).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
  return std::string(status.message());
}

TEST(EndpointUrl, EachSchemeHasItsDefaultPort) {
  EXPECT_THAT(Parsed("http://app"), FieldsAre(Scheme::kHttp, FieldsAre("app", 80, ""), "app"));
  EXPECT_THAT(Parsed("h2c://app"), FieldsAre(Scheme::kH2c, FieldsAre("app", 80, ""), "app"));
  EXPECT_THAT(Parsed("https://[::1]"),
              FieldsAre(Scheme::kHttps, FieldsAre("::1", 443, ""), "[::1]"));
}

TEST(EndpointUrl, TakesAUrlAsABrowserShowsIt) {
  EXPECT_THAT(Parsed("HTTP://[::1]:8080/"),
              FieldsAre(Scheme::kHttp, FieldsAre("::1", 8080, ""), "[::1]:8080"));
}

TEST(EndpointUrl, AUnixSocketSpeaksHttp1AsLocalhost) {
  EXPECT_THAT(Parsed("unix:/run/app.sock"),
              FieldsAre(Scheme::kHttp, FieldsAre("", 0, "/run/app.sock"), "localhost"));
}

TEST(EndpointUrl, ListsTheSchemesWhenItSeesNone) {
  for (const char* url : {"", "app:8080", "grpc://app", "http:/app"}) {
    EXPECT_THAT(Refusal(url), HasSubstr("http://, h2c://, https://, tcp:// or unix:"));
  }
}

TEST(EndpointUrl, RefusesWhatItWouldHaveToIgnore) {
  for (const char* url : {"http://app/v1", "http://app?a", "http://app#a", "http://u:p@app"}) {
    EXPECT_THAT(Refusal(url), HasSubstr("only a host and a port"));
  }
}

TEST(EndpointUrl, NeedsAHostAndAPortThatCanBeDialled) {
  for (const char* url : {"http://", "http://:80", "http://::1", "http://a\r\nb"}) {
    EXPECT_THAT(Refusal(url), HasSubstr("host"));
  }
  for (const char* url : {"http://app:0", "http://app:", "http://app:65536"}) {
    EXPECT_THAT(Refusal(url), HasSubstr("port"));
  }
}

}  // namespace
}  // namespace outrider
