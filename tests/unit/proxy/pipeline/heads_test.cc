// What the proxy writes into heads and about them: forwarding fields, its own replies, log entries.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "proxy/observe/access_lines.h"
#include "proxy/pipeline/failure_reply.h"
#include "proxy/pipeline/forwarding.h"
#include "proxy/upstream/grpc.h"

namespace outrider::pipeline {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

using FieldList = std::initializer_list<std::pair<std::string_view, std::string_view>>;

HeadPtr NewRequest(FieldList fields, std::string_view method = "GET",
                   std::string_view target = "/") {
  HeadPtr head = Head::New();
  head->control().method = head->Store(method);
  head->control().target = head->Store(target);
  for (const auto& [name, value] : fields) head->Add(name, value);
  return head;
}

// Without the two fields that differ each time.
std::string Fields(const Head& head) {
  std::string text;
  for (const Head::Field& field : head.fields()) {
    if (field.id == FieldId::kXRequestId || head.View(field.name) == "Date") continue;
    text.append(head.View(field.name)).append(": ").append(head.View(field.value)).append("\n");
  }
  return text;
}

std::string Forwarded(FieldList fields, ForwardedHeaders mode,
                      const Sender& sender = {.address = "192.0.2.1"}) {
  const HeadPtr head = NewRequest(fields);
  AddForwardingFields(*head, sender, mode);
  return Fields(*head);
}

std::string RequestId(FieldList fields) {
  const HeadPtr head = NewRequest(fields);
  AddForwardingFields(*head, {}, ForwardedHeaders::kOff);
  return std::string(head->Value(FieldId::kXRequestId));
}

TEST(Forwarding, AppendKeepsWhatALoadBalancerSaid) {
  EXPECT_EQ(Forwarded({{"via", "2 lb"},
                       {"x-forwarded-for", "a"},
                       {"X-Forwarded-For", "b"},
                       {"x-forwarded-proto", "https"}},
                      ForwardedHeaders::kAppend),
            "via: 2 lb\nx-forwarded-for: a, b, 192.0.2.1\nx-forwarded-proto: https\nCDN-Loop: "
            "outrider\n");
}

TEST(Forwarding, ReplaceBelievesNothingThatTheClientSaid) {
  EXPECT_EQ(Forwarded({{"x-forwarded-for", "a"}, {"x-forwarded-proto", "https"}},
                      ForwardedHeaders::kReplace),
            "CDN-Loop: outrider\nX-Forwarded-For: 192.0.2.1\nX-Forwarded-Proto: http\n");
}

TEST(Forwarding, AnUnderscoreSpellingIsNotTakenForALoadBalancers) {
  EXPECT_EQ(Forwarded({{"X_Forwarded_For", "a"}, {"X-Forwarded_Proto", "https"}},
                      ForwardedHeaders::kAppend),
            Forwarded({}, ForwardedHeaders::kAppend));
}

TEST(Forwarding, AUnixPeerAddsNoAddress) {
  EXPECT_EQ(Forwarded({}, ForwardedHeaders::kAppend, {.tls = true}),
            "CDN-Loop: outrider\nX-Forwarded-Proto: https\n");
}

TEST(Forwarding, AClientsOwnIdentityNeverPassesEvenWhenOff) {
  const FieldList forged = {{"x-forwarded-client-cert", "a"}, {"X_Forwarded_Client_Cert", "b"}};
  EXPECT_EQ(Forwarded(forged, ForwardedHeaders::kOff), "CDN-Loop: outrider\n");
  EXPECT_EQ(Forwarded(forged, ForwardedHeaders::kOff, {.identity = "DNS=c"}),
            "CDN-Loop: outrider\nX-Forwarded-Client-Cert: DNS=c\n");
}

TEST(Forwarding, ARequestWithNoIdGetsANewUuid) {
  EXPECT_EQ(RequestId({{"x-request-id", "given"}}), "given");
  std::set<std::string> ids = {RequestId({{"x-request-id", ""}})};
  for (int i = 1; i < 200; ++i) ids.insert(RequestId({}));
  EXPECT_EQ(ids.size(), 200);
  for (const std::string& id : ids) {
    ASSERT_THAT(
        id, MatchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
  }
}

std::string Shown(const Failure& failure, bool grpc = false) {
  const Reply reply = ReplyFor(failure, grpc);
  return std::to_string(reply.head->status()) + "\n" + Fields(*reply.head) + "\n" + reply.body;
}

HeadPtr Http2Request(std::string_view content_type) {
  HeadPtr head = NewRequest({{"content-type", content_type}}, "POST");
  head->control().version = HttpVersion::k2;
  return head;
}

// RFC 9209 §2.
TEST(LocalReply, NamesTheCauseInAFieldAndALine) {
  EXPECT_EQ(Shown(Failure::BadRequest("why")),
            "400\nContent-Type: text/plain; charset=utf-8\n"
            "Proxy-Status: outrider; error=http_request_error; details=\"why\"\n"
            "Content-Length: 17\n\nBad Request: why\n");
}

TEST(LocalReply, ADetailCannotBreakOutOfItsField) {
  const std::string reply = Shown(Failure::BadResponse("a\"\\\r\n%\xff"), /*grpc=*/true);
  EXPECT_THAT(reply, HasSubstr(R"(details="a\"\\??%?")"));
  EXPECT_THAT(reply, HasSubstr("grpc-message: a\"\\%0D%0A%25%FF\n"));
}

TEST(LocalReply, ToGrpcIsOneHeadWithAGrpcStatus) {
  EXPECT_THAT(Shown(Failure::Terminated("gone"), /*grpc=*/true),
              MatchesRegex("200\nContent-Type: application/grpc\ngrpc-status: 14\n.*\"\n\n"));
}

TEST(LocalReply, GrpcWebIsNotGrpc) {
  EXPECT_TRUE(IsGrpc(*Http2Request("application/grpc+proto")));
  EXPECT_FALSE(IsGrpc(*Http2Request("application/grpc-web")));
}

std::string Formatted(const Outcome& entry) {
  std::string line;
  observe::FormatLine(entry, absl::FromUnixMillis(1500), {}, line);
  return line;
}

TEST(AccessLine, IsOneLineOfJsonWhateverTheClientSent) {
  const HeadPtr request = NewRequest({{"x-request-id", "\x1b[2J\xff"}}, "GET", R"(/","status":1\)");
  EXPECT_EQ(Formatted({.listener = "web",
                       .route = "all",
                       .request = request.get(),
                       .status = 200,
                       .request_bytes = 1,
                       .response_bytes = 5'000'000'000,
                       .duration = std::chrono::microseconds(1250),
                       .upstream = "app"}),
            R"({"time":"1970-01-01T00:00:01.500Z","listener":"web","route":"all","upstream":"app",)"
            R"("peer":"unix","protocol":"h1","method":"GET","authority":"",)"
            R"("target":"/\",\"status\":1\\","status":200,"request_bytes":1,)"
            R"("response_bytes":5000000000,"duration_ms":1.250,"request_id":"\u001b[2J\u00ff"})"
            "\n");
}

TEST(AccessLine, ARequestWithNoReadableHeadShowsItsError) {
  const Failure failure = Failure::BadRequest("why");
  EXPECT_THAT(Formatted({.failure = &failure}),
              EndsWith("\"error\":\"http_request_error\",\"error_detail\":\"why\"}\n"));
}

TEST(AccessLine, AHugeTargetIsCutShort) {
  const HeadPtr request = NewRequest({}, "GET", std::string(500'000, 'a'));
  EXPECT_LT(Formatted({.request = request.get()}).size(), 10'000);
}

TEST(AccessLine, EachModeTakesItsOwnRequests) {
  const Failure failure = Failure::BadRequest("why");
  const Outcome entries[] = {{.status = 404},
                             {.status = 200, .duration = std::chrono::hours(1)},
                             {.status = 500},
                             {.status = 200, .failure = &failure}};
  const auto taken = [&](AccessLogMode mode) {
    Options::Log options;
    options.access = mode;
    std::string marks;
    for (const Outcome& entry : entries) marks += observe::IsWorthALine(entry, options) ? 'x' : '-';
    return marks;
  };
  EXPECT_EQ(taken(AccessLogMode::kOff), "----");
  EXPECT_EQ(taken(AccessLogMode::kErrors), "--xx");
  EXPECT_EQ(taken(AccessLogMode::kSlow), "-xxx");
  EXPECT_EQ(taken(AccessLogMode::kAll), "xxxx");
}

}  // namespace
}  // namespace outrider::pipeline
