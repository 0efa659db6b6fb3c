#include "proxy/http1/message_writer.h"

#include <gtest/gtest.h>

#include <string>

#include "proxy/http1/head_parser.h"

namespace outrider::http1 {
namespace {

constexpr MessageWriter::Asker kHttp10 = {.version = HttpVersion::k10};

// `lines` is a head without its last line ends.
HeadPtr Parsed(const std::string& lines) {
  HeadParser parser(lines.starts_with("HTTP/") ? MessageKind::kResponse : MessageKind::kRequest,
                    HeadParser::Section::kHead);
  parser.Feed(lines + "\r\n\r\n", {.max_bytes = 4 << 20, .max_fields = 1000});
  EXPECT_EQ(parser.state(), HeadParser::State::kDone);
  return parser.TakeHead();
}

HeadPtr FromHttp2(const std::string& lines) {
  HeadPtr head = Parsed(lines);
  head->control().version = HttpVersion::k2;
  head->Remove(FieldId::kHost);
  return head;
}

class MessageWriterTest : public ::testing::Test {
 protected:
  // Each returns what it wrote.
  std::string Request(const HeadPtr& head, bool end, bool keep_alive = true) {
    writer_.WriteRequest(*head, end, keep_alive, out_);
    return Take();
  }

  std::string Response(const HeadPtr& head, bool end, MessageWriter::Asker asker = {},
                       bool keep_alive = true) {
    writer_.WriteResponse(*head, end, keep_alive, asker, out_);
    return Take();
  }

  std::string Data(const std::string& bytes, bool end) {
    Chain from(bytes + "not ours");
    writer_.WriteData(from, bytes.size(), end, out_);
    EXPECT_EQ(from.ToString(), "not ours");
    return Take();
  }

  std::string Trailer() {
    const HeadPtr trailers = Head::New();
    trailers->Add("Digest", "a");
    writer_.WriteTrailers(*trailers, out_);
    return Take();
  }

  MessageWriter writer_;

 private:
  std::string Take() { return std::exchange(out_, {}).ToString(); }

  Chain out_;
};

// RFC 9110 §8.6.
TEST_F(MessageWriterTest, ARequestWithNoBodyGainsNoFraming) {
  EXPECT_EQ(Request(Parsed("GET /a HTTP/1.0\r\nX-API-Key:b\r\nhost: h"), true),
            "GET /a HTTP/1.1\r\nX-API-Key: b\r\nhost: h\r\n\r\n");
  EXPECT_TRUE(writer_.done());
}

TEST_F(MessageWriterTest, AnEmptyPostFromHttp2GainsAHostAndALength) {
  EXPECT_EQ(Request(FromHttp2("POST / HTTP/1.1\r\nHost: h"), true),
            "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 0\r\n\r\n");
}

TEST_F(MessageWriterTest, ARepeatedLengthIsWrittenOnce) {
  EXPECT_EQ(Request(Parsed("PUT / HTTP/1.1\r\nHost: h\r\ncontent-length: 02, 2\r\n"
                           "Content-Length: 2"),
                    false),
            "PUT / HTTP/1.1\r\nHost: h\r\ncontent-length: 2\r\n\r\n");
  EXPECT_EQ(Data("ab", true), "ab");
}

// RFC 9112 §3.2.2.
TEST_F(MessageWriterTest, HostIsReplacedByAnAbsoluteTargets) {
  EXPECT_EQ(Request(Parsed("GET http://real/a HTTP/1.1\r\nHost: other"), true),
            "GET /a HTTP/1.1\r\nHost: real\r\n\r\n");
}

// RFC 9110 §10.1.4, RFC 9112 §9.6.
TEST_F(MessageWriterTest, ConnectionNamesTeAndAClose) {
  EXPECT_EQ(Request(Parsed("GET / HTTP/1.1\r\nHost: h\r\nTE: gzip, trailers"), true, false),
            "GET / HTTP/1.1\r\nHost: h\r\nTE: trailers\r\nConnection: TE\r\n"
            "Connection: close\r\n\r\n");
}

// RFC 9112 §7.1.
TEST_F(MessageWriterTest, ABodyOfUnknownLengthIsChunkedAndAnEmptyWriteDoesNotEndIt) {
  EXPECT_EQ(Response(Parsed("HTTP/1.0 200 Fine"), false),
            "HTTP/1.1 200 Fine\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_EQ(Data("", false), "");
  EXPECT_FALSE(writer_.done());
  EXPECT_EQ(Data("0123456789abcdefg", true), "11\r\n0123456789abcdefg\r\n0\r\n\r\n");
  EXPECT_TRUE(writer_.done());
}

TEST_F(MessageWriterTest, TrailersAnnouncedOverHttp2TakeChunksInPlaceOfTheLength) {
  EXPECT_EQ(Response(FromHttp2("HTTP/1.1 200\r\ncontent-length: 1\r\ntrailer: digest"), false),
            "HTTP/1.1 200 OK\r\ntrailer: digest\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_EQ(Data("a", false), "1\r\na\r\n");
  EXPECT_EQ(Trailer(), "0\r\nDigest: a\r\n\r\n");
}

TEST_F(MessageWriterTest, TrailersAfterASizedBodyWriteNothing) {
  Response(FromHttp2("HTTP/1.1 200\r\ncontent-length: 1"), false);
  Data("a", false);
  EXPECT_EQ(Trailer(), "");
  EXPECT_TRUE(writer_.done());
}

// RFC 9112 §6.1, RFC 9110 §15.2.
TEST_F(MessageWriterTest, AnHttp10ClientGetsNoInterimHeadAndNoChunks) {
  EXPECT_EQ(Response(Parsed("HTTP/1.1 103 A"), false, kHttp10), "");
  EXPECT_EQ(Response(Parsed("HTTP/1.1 200 OK"), false, kHttp10),
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
  EXPECT_TRUE(writer_.ends_with_close());
  EXPECT_EQ(Data("body", true), "body");
}

TEST_F(MessageWriterTest, AnHttp10ClientIsToldThatItsConnectionStays) {
  EXPECT_EQ(Response(Parsed("HTTP/1.1 200 OK"), true, kHttp10),
            "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: keep-alive\r\n\r\n");
}

TEST_F(MessageWriterTest, OnlyTheFinalHeadAnnouncesAClose) {
  EXPECT_EQ(Response(Parsed("HTTP/1.1 100 A"), false, {}, false), "HTTP/1.1 100 A\r\n\r\n");
  EXPECT_FALSE(writer_.begun());
  EXPECT_EQ(Response(Parsed("HTTP/1.1 304 B"), true, {}, false),
            "HTTP/1.1 304 B\r\nConnection: close\r\n\r\n");
}

// RFC 9110 §8.6, §9.3.2.
TEST_F(MessageWriterTest, TheAnswerToHeadKeepsItsLengthAndLosesItsBody) {
  EXPECT_EQ(Response(Parsed("HTTP/1.1 502 A\r\nContent-Length: 4"), false, {.head_request = true}),
            "HTTP/1.1 502 A\r\nContent-Length: 4\r\n\r\n");
  EXPECT_EQ(Data("body", true), "");
}

TEST_F(MessageWriterTest, A204HasNoLength) {
  EXPECT_EQ(Response(Parsed("HTTP/1.1 204 A\r\nContent-Length: 4"), true),
            "HTTP/1.1 204 A\r\n\r\n");
}

// Terse lines grow the most when written, so a size reckoned too small shows under ASan.
TEST_F(MessageWriterTest, AHeadIsWrittenWholeAroundTheEdgeOfABlock) {
  std::string terse = "GET / HTTP/1.1\nHost:h";
  std::string written = "GET / HTTP/1.1\r\nHost: h\r\n";
  for (int fields = 0; fields < 400; ++fields) {
    ASSERT_EQ(Request(Parsed(terse += "\na:b"), true), (written += "a: b\r\n") + "\r\n");
  }
}

TEST_F(MessageWriterTest, AHeadMayBeLargerThanAnyBlock) {
  const std::string lines = "HTTP/1.1 204 A\r\nB: " + std::string(BlockPool::kMaxCapacity, 'c');
  EXPECT_TRUE(Response(Parsed(lines), true) == lines + "\r\n\r\n");
}

}  // namespace
}  // namespace outrider::http1
