#include "proxy/http/upgrade.h"

#include <gtest/gtest.h>

#include <chrono>

#include "proxy/http/rate_window.h"

namespace outrider {
namespace {

// RFC 6455 §1.3.
constexpr std::string_view kKey = "dGhlIHNhbXBsZSBub25jZQ==";
constexpr std::string_view kAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

HeadPtr Message(HttpVersion version, uint16_t status, std::string_view upgrade) {
  HeadPtr head = Head::New();
  head->control().version = version;
  head->control().status = status;
  head->control().upgrade = head->Store(upgrade);
  if (status == 0) head->Add("Sec-WebSocket-Key", kKey);
  return head;
}

TEST(Upgrade, AProtocolThatCarriesHttpIsNotOffered) {
  for (const char* offer : {"websocket", "SPDY/3.1", "tcp, websocket"}) {
    EXPECT_TRUE(MayOfferUpgrade(offer)) << offer;
  }
  for (const char* offer : {"", "h2c", "H2", "TLS/1.2", "HTTP/2.0", "websocket, h2c", "a b"}) {
    EXPECT_FALSE(MayOfferUpgrade(offer)) << offer;
  }
}

TEST(Upgrade, AnHttp2ApplicationsAnswerGetsTheAcceptField) {
  const HeadPtr response = Message(HttpVersion::k2, 101, "websocket");
  EXPECT_FALSE(CompleteUpgrade(*Message(HttpVersion::k11, 0, "WebSocket"), *response));
  EXPECT_EQ(response->Value(FieldId::kSecWebSocketAccept), kAccept);
}

TEST(Upgrade, TheAcceptFieldIsCheckedForAnHttp2Client) {
  const HeadPtr request = Message(HttpVersion::k2, 0, "websocket");
  const HeadPtr response = Message(HttpVersion::k11, 101, "websocket");
  EXPECT_TRUE(CompleteUpgrade(*request, *response));
  response->Add("Sec-WebSocket-Accept", kAccept);
  EXPECT_FALSE(CompleteUpgrade(*request, *response));
}

TEST(Upgrade, ASwitchToWhatWasNotOfferedIsRefused) {
  const HeadPtr request = Message(HttpVersion::k11, 0, "tcp, SPDY/3.1");
  EXPECT_FALSE(CompleteUpgrade(*request, *Message(HttpVersion::k11, 101, "spdy/3.1")));
  EXPECT_TRUE(CompleteUpgrade(*request, *Message(HttpVersion::k11, 101, "h2c")));
  EXPECT_TRUE(CompleteUpgrade(*request, *Message(HttpVersion::k11, 101, "")));
}

TEST(Upgrade, A2xxThatDeclinesIsNotShownToAnHttp2Client) {
  const HeadPtr declined = Message(HttpVersion::k11, 200, "");
  EXPECT_FALSE(CompleteUpgrade(*Message(HttpVersion::k11, 0, "websocket"), *declined));
  EXPECT_TRUE(CompleteUpgrade(*Message(HttpVersion::k2, 0, "websocket"), *declined));
}

TEST(RateWindow, AdmitsTheCountInEachPeriodEvenWhereItsClockWraps) {
  using std::chrono::milliseconds;
  constexpr Rate kRate = {2, milliseconds(100)};
  const std::chrono::steady_clock::time_point start(milliseconds((int64_t{1} << 32) - 50));
  RateWindow window;
  EXPECT_TRUE(window.Admit(kRate, start));
  EXPECT_TRUE(window.Admit(kRate, start + milliseconds(60)));
  EXPECT_FALSE(window.Admit(kRate, start + milliseconds(99)));
  EXPECT_TRUE(window.Admit(kRate, start + milliseconds(100)));
}

}  // namespace
}  // namespace outrider
