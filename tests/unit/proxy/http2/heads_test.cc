// Sections are RFC 9113's.
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "proxy/http2/head_builder.h"
#include "proxy/http2/head_encoding.h"
#include "proxy/http2/hpack/decoder.h"

namespace outrider::http2 {
namespace {

using namespace std::string_view_literals;
using enum HeadBuilder::Kind;
using enum HeadBuilder::Verdict;
using Fields = std::vector<std::pair<std::string, std::string>>;

constexpr HeadLimits kRoomy = {.max_bytes = size_t{1} << 20, .max_fields = 1000};

Fields Request(const Fields& more = {}) {
  Fields fields = {{":method", "GET"}, {":scheme", "https"}, {":authority", "a:1"}, {":path", "/"}};
  fields.insert(fields.end(), more.begin(), more.end());
  return fields;
}

HeadBuilder Filled(const Fields& fields, HeadBuilder::Kind kind, HeadLimits limits = kRoomy) {
  HeadBuilder builder(kind, limits);
  for (const auto& [name, value] : fields) builder.Add(name, value, /*never_indexed=*/false);
  return builder;
}

HeadBuilder::Verdict Judge(const Fields& fields, HeadBuilder::Kind kind = kRequest,
                           HeadLimits limits = kRoomy) {
  return Filled(fields, kind, limits).Finish();
}

HeadPtr Built(const Fields& fields, HeadBuilder::Kind kind = kRequest) {
  HeadBuilder builder = Filled(fields, kind);
  EXPECT_EQ(builder.Finish(), kGood) << builder.cause();
  return builder.TakeHead();
}

Fields FieldsOf(const Head& head) {
  Fields fields;
  for (const Head::Field& field : head.fields()) {
    fields.emplace_back(head.View(field.name), head.View(field.value));
  }
  return fields;
}

TEST(HeadBuilder, KeepsARequestsControlDataAndItsFieldsInOrder) {
  const Fields fields = {{"b", "1"}, {"content-length", "12"}, {"a", ""}, {"b", "\x80 \t\xff"}};
  const HeadPtr head = Built(Request(fields));
  EXPECT_EQ(head->method(), "GET");
  EXPECT_EQ(head->authority(), "a:1");
  EXPECT_EQ(head->target(), "/");
  EXPECT_EQ(head->control().version, HttpVersion::k2);
  EXPECT_EQ(head->control().content_length, 12);
  EXPECT_EQ(FieldsOf(*head), fields);
}

// §8.1.
TEST(HeadBuilder, TrailersHaveNoPseudoFieldsAndLoseThoseThatFrameOrRoute) {
  EXPECT_EQ(Judge({{":status", "200"}}, kTrailers), kMalformed);
  EXPECT_EQ(Judge({{":path", "/"}}, kTrailers), kMalformed);
  const Fields given = {
      {"content-length", "1"}, {"grpc-status", "0"}, {"host", "b"}, {"x-forwarded-for", "c"}};
  EXPECT_EQ(FieldsOf(*Built(given, kTrailers)), (Fields{{"grpc-status", "0"}}));
}

// §8.1.1.
TEST(HeadBuilder, ContentLengthIsOneNumber) {
  for (const char* value : {"", "-1", "+1", "1,1", "0x1", "9223372036854775808"}) {
    EXPECT_EQ(Judge(Request({{"content-length", value}})), kMalformed) << value;
  }
  EXPECT_EQ(Judge(Request({{"content-length", "1"}, {"content-length", "2"}})), kMalformed);
  EXPECT_EQ(Judge(Request({{"content-length", "1"}, {"content-length", "1"}})), kGood);
}

// §8.2.1.
TEST(HeadBuilder, ANameIsALowerCaseToken) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  for (int byte = 0; byte < 256; ++byte) {
    const auto c = static_cast<char>(byte);
    EXPECT_EQ(Judge({{{'x', c}, "v"}}, kTrailers),
              kAllowed.find(c) != std::string_view::npos ? kGood : kMalformed)
        << byte;
  }
  EXPECT_EQ(Judge(Request({{"", "v"}})), kMalformed);
}

TEST(HeadBuilder, AValueMayHaveBlanksAnywhereButNoNulOrLineBreak) {
  for (const char c : "\0\r\n \t"sv) {
    for (size_t at = 0; at < 20; ++at) {
      std::string value(20, 'v');
      value[at] = c;
      EXPECT_EQ(Judge({{"x", value}}, kTrailers), IsBlank(c) ? kGood : kMalformed)
          << +c << " " << at;
    }
  }
}

// §8.2.2.
TEST(HeadBuilder, RefusesFieldsThatAreSpecificToAConnection) {
  for (const char* name :
       {"connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "te"}) {
    EXPECT_EQ(Judge(Request({{name, "chunked"}})), kMalformed) << name;
    EXPECT_EQ(Judge({{":status", "200"}, {name, "chunked"}}, kResponse), kMalformed) << name;
    EXPECT_EQ(Judge({{name, "chunked"}}, kTrailers), kMalformed) << name;
  }
}

TEST(HeadBuilder, TeTrailersBecomesControlData) {
  const HeadPtr head = Built(Request({{"te", "trailers"}}));
  EXPECT_TRUE(head->control().accepts_trailers);
  EXPECT_TRUE(head->fields().empty());
  EXPECT_EQ(Judge(Request({{"te", "trailers, gzip"}})), kMalformed);
}

// §8.2.3.
TEST(HeadBuilder, JoinsCookieCrumbsAndCountsThemAsOneField) {
  const Fields crumbs = Request({{"cookie", "a=1"}, {"x", "y"}, {"cookie", "b=2"}});
  EXPECT_EQ(FieldsOf(*Built(crumbs)), (Fields{{"cookie", "a=1; b=2"}, {"x", "y"}}));
  EXPECT_EQ(Judge(crumbs, kRequest, {1000, 2}), kGood);
  EXPECT_EQ(Judge(crumbs, kRequest, {1000, 1}), kTooMany);
}

// §8.3.
TEST(HeadBuilder, PseudoFieldsAreKnownAndComeOnceAndFirst) {
  for (const auto& field : Request({{":status", "200"}, {":protocol", "websocket"}, {":", "a"}})) {
    EXPECT_EQ(Judge(Request({field})), kMalformed) << field.first;
    EXPECT_EQ(Judge({{":status", "200"}, field}, kResponse), kMalformed) << field.first;
  }
  for (const auto& regular : Fields{{"x", "y"}, {"cookie", "a"}, {"te", "trailers"}}) {
    Fields fields = Request({regular});
    std::swap(fields[3], fields[4]);
    EXPECT_EQ(Judge(fields), kMalformed) << regular.first;
  }
}

// §8.3.1.
TEST(HeadBuilder, EachOfARequestsPseudoFieldsIsRequiredAndCannotSplitALine) {
  for (int i = 0; i < 4; ++i) {
    Fields fields = Request();
    const std::string good = fields[i].second;
    for (const std::string& bad : {std::string(), good + " x", good + "\r\nx", good + '\0'}) {
      fields[i].second = bad;
      EXPECT_EQ(Judge(fields), kMalformed) << fields[i].first << " " << bad;
    }
    fields.erase(fields.begin() + i);
    EXPECT_EQ(Judge(fields), kMalformed) << i;
  }
}

TEST(HeadBuilder, APathBeginsWithASlashOrIsTheAsteriskOfOptions) {
  Fields fields = Request();
  for (const char* path : {"a", "http://b/", "*"}) {
    fields[3].second = path;
    EXPECT_EQ(Judge(fields), kMalformed) << path;
  }
  fields[0].second = "OPTIONS";
  EXPECT_EQ(Judge(fields), kGood);
}

TEST(HeadBuilder, OneHostMayRepeatTheAuthorityOrStandInForIt) {
  EXPECT_EQ(Judge(Request({{"host", "A:1"}})), kGood);
  EXPECT_EQ(Judge(Request({{"host", "b:1"}})), kMalformed);
  EXPECT_EQ(Judge(Request({{"host", "a:1"}, {"host", "a:1"}})), kMalformed);
  Fields fields = Request({{"host", "[::1]:80"}});
  fields.erase(fields.begin() + 2);
  EXPECT_EQ(Built(fields)->authority(), "[::1]:80");
  fields.back().second = "user@a";
  EXPECT_EQ(Judge(fields), kMalformed);
}

// §8.3.2 and §8.6.
TEST(HeadBuilder, AStatusIsThreeDigitsAndNever101) {
  EXPECT_EQ(Built({{":status", "103"}}, kResponse)->status(), 103);
  for (const char* status : {"", "99", "099", "0200", "20x", "+20", "101"}) {
    EXPECT_EQ(Judge({{":status", status}}, kResponse), kMalformed) << status;
  }
  EXPECT_EQ(Judge({{"x", "y"}}, kResponse), kMalformed);
}

// §8.5.
TEST(HeadBuilder, TellsConnectFromAMalformedRequest) {
  EXPECT_EQ(Judge({{":method", "CONNECT"}, {":authority", "a:443"}}), kConnect);
}

// §10.5.1.
TEST(HeadBuilder, MeasuresFieldsAsHttp1WouldAndStoresNonePastTheLimit) {
  const size_t size = "name: value\r\n"sv.size();
  EXPECT_EQ(Judge({{"name", "value"}}, kTrailers, {size, 10}), kGood);
  EXPECT_EQ(Judge({{"name", "value"}}, kTrailers, {size - 1, 10}), kTooLarge);
  HeadBuilder builder = Filled(Fields(100, {"name", "value"}), kTrailers, {size, 10});
  EXPECT_EQ(builder.Finish(), kTooLarge);
  EXPECT_LE(builder.TakeHead()->stored_size(), size);
}

class EncodeHeadTest : public ::testing::Test {
 protected:
  Fields RoundTrip(const Head& head) {
    Fields fields;
    EXPECT_TRUE(decoder_.Decode(EncodeHead(head, "https", encoder_),
                                [&](std::string_view name, std::string_view value) {
                                  fields.emplace_back(name, value);
                                  if (decoder_.never_indexed()) never_indexed_ += name;
                                }));
    return fields;
  }

  hpack::Encoder encoder_;
  hpack::Decoder decoder_;
  std::string never_indexed_;
};

TEST_F(EncodeHeadTest, RequestsResponsesAndTrailersComeBackAsTheyWereBuilt) {
  const Fields request = Request({{"te", "trailers"}, {"content-length", "3"}, {"x", ""}});
  const Fields response = {{":status", "418"}, {"set-cookie", "a"}, {"set-cookie", "b"}};
  for (int time = 0; time < 3; ++time) {
    EXPECT_EQ(RoundTrip(*Built(request)), request);
    EXPECT_EQ(RoundTrip(*Built(response, kResponse)), response);
    EXPECT_EQ(RoundTrip(*Built({{"x", "y"}}, kTrailers)), (Fields{{"x", "y"}}));
    EXPECT_EQ(RoundTrip(*Built({}, kTrailers)), Fields());
  }
}

TEST_F(EncodeHeadTest, LowersNamesAndSendsHostOnlyAsTheAuthority) {
  const HeadPtr head = Built(Request());
  head->Add("Host", "a:1");
  head->Add("X-Mixed", "Case");
  EXPECT_EQ(RoundTrip(*head), Request({{"x-mixed", "Case"}}));
}

// RFC 9110 §8.6.
TEST_F(EncodeHeadTest, SendsContentLengthOnceAndNotWhereItIsForbidden) {
  const auto sent = [&](const char* status) {
    return RoundTrip(*Built(
        {{":status", status}, {"content-length", "007"}, {"content-length", "7"}}, kResponse));
  };
  EXPECT_EQ(sent("304"), (Fields{{":status", "304"}, {"content-length", "7"}}));
  EXPECT_EQ(sent("204"), (Fields{{":status", "204"}}));
  EXPECT_EQ(sent("103"), (Fields{{":status", "103"}}));
}

// RFC 7541 §6.2.3.
TEST_F(EncodeHeadTest, PassesANeverIndexedFieldOnAsSuch) {
  HeadBuilder builder = Filled({{"open", "1"}}, kTrailers);
  builder.Add("secret", "2", /*never_indexed=*/true);
  RoundTrip(*builder.TakeHead());
  EXPECT_EQ(never_indexed_, "secret");
}

TEST_F(EncodeHeadTest, RandomHeadsOfEverySizeComeBackAsTheTableTurnsOver) {
  std::mt19937 random(9113);
  const auto length = [&] { return size_t{1} << random() % (random() % 16 == 0 ? 15 : 6); };
  for (int round = 0; round < 300; ++round) {
    Fields fields = Request();
    for (size_t count = random() % 40; count > 0; --count) {
      auto& [name, value] = fields.emplace_back();
      name.assign(length(), 'n');
      value.assign(length() - 1, random() % 2 == 0 ? 'e' : '\xfe');
    }
    ASSERT_TRUE(RoundTrip(*Built(fields)) == fields) << round;
  }
}

}  // namespace
}  // namespace outrider::http2
