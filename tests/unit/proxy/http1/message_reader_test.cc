// Suites are named for the sections of RFC 9112.
#include "proxy/http1/message_reader.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace outrider::http1 {
namespace {

using namespace std::string_literals;
using Type = MessageReader::Event::Type;

struct Setting {
  MessageKind kind = MessageKind::kRequest;
  bool then_closed = false;
  bool to_head_request = false;
  HeadLimits limits = {.max_bytes = 65536, .max_fields = 256};
};

// What a reader makes of its input, as text: heads in braces, the body, then "<end>" and any bytes
// left over. A failure shows as "<STATUS>".
class Transcript {
 public:
  explicit Transcript(const Setting& setting) : setting_(setting), reader_(setting.kind) {
    if (setting.to_head_request) reader_.ExpectNoBody();
  }

  void Feed(std::string_view bytes, bool ended) {
    input_.Append(bytes);
    for (;;) {
      const MessageReader::Event event = reader_.Next(input_, ended, setting_.limits);
      if (event.type == Type::kNeedsInput) return;
      if (event.type == Type::kFailed) {
        text_ += "<" + std::to_string(reader_.failure().status) + ">";
      } else if (event.type == Type::kData) {
        text_ += input_.ToString().substr(0, event.size);
        input_.Drop(event.size);
      } else {
        Describe(*reader_.TakeHead());
      }
      if (event.end) text_ += "<end>";
    }
  }

  std::string text() const { return reader_.done() ? text_ + input_.ToString() : text_; }
  const Envelope& envelope() const { return reader_.envelope(); }

 private:
  void Describe(const Head& head) {
    text_ += "{";
    if (head.status() != 0) {
      text_.append(std::to_string(head.status()) + " ").append(head.View(head.control().reason));
    } else if (!head.method().empty()) {
      text_.append(head.method()).append(" ").append(head.authority()).append(" ");
      text_.append(head.target());
    }
    for (const Head::Field& field : head.fields()) {
      if (field.id == FieldId::kHost) continue;  // The authority stands for it.
      text_.append("|").append(head.View(field.name)).append("=").append(head.View(field.value));
    }
    text_ += "}";
  }

  Setting setting_;
  MessageReader reader_;
  Chain input_;
  std::string text_;
};

std::string ReadInPieces(std::string_view bytes, const Setting& setting, size_t first,
                         size_t rest) {
  Transcript transcript(setting);
  transcript.Feed(bytes.substr(0, first), false);
  for (size_t at = first; at < bytes.size(); at += rest) {
    transcript.Feed(bytes.substr(at, rest), false);
  }
  transcript.Feed("", setting.then_closed);
  return transcript.text();
}

std::string ReadWhole(std::string_view bytes, const Setting& setting = {}) {
  return ReadInPieces(bytes, setting, bytes.size(), 1);
}

// Also checks that a cut at any offset, or at all of them, makes no difference.
std::string Read(std::string_view bytes, const Setting& setting = {}) {
  const std::string whole = ReadWhole(bytes, setting);
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    EXPECT_EQ(ReadInPieces(bytes, setting, cut, bytes.size()), whole) << "cut at " << cut;
  }
  EXPECT_EQ(ReadInPieces(bytes, setting, 0, 1), whole) << "byte by byte";
  return whole;
}

constexpr Setting kResponse = {.kind = MessageKind::kResponse};
constexpr Setting kResponseThenClose = {.kind = MessageKind::kResponse, .then_closed = true};

std::string Line(const std::string& line) { return line + "\r\nHost: h\r\n\r\n"; }
std::string Post(const std::string& fields) {
  return "POST / HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n\r\n";
}
std::string Chunked(const std::string& body) { return Post("Transfer-Encoding: chunked") + body; }

Envelope EnvelopeOf(std::string_view bytes, const Setting& setting = {}) {
  Transcript transcript(setting);
  transcript.Feed(bytes, false);
  EXPECT_TRUE(transcript.text().starts_with("{")) << transcript.text();
  return transcript.envelope();
}

TEST(Section2Message, EmptyLinesBeforeARequestAreIgnored) {
  EXPECT_EQ(Read(Line("\r\n\r\nGET / HTTP/1.1")), "{GET h /}<end>");
}

TEST(Section2Message, ALineOfTheHeadMayEndInABareLineFeed) {
  EXPECT_EQ(Read("GET / HTTP/1.1\nHost: h\nA: b\n\n"), "{GET h /|A=b}<end>");
}

TEST(Section2Message, ABareCarriageReturnIsRefused) {
  EXPECT_EQ(Read(Post("A: b\rContent-Length: 5")), "<400>");
  EXPECT_EQ(Read(Post("A: b\r")), "<400>");
  EXPECT_EQ(Read(Line("GET / HTTP/1.1\r")), "<400>");
  EXPECT_EQ(Read("HTTP/1.1 200 O\rK\r\n\r\n", kResponse), "<502>");
}

TEST(Section2Message, TheNextRequestIsLeftUnread) {
  EXPECT_EQ(Read(Line("GET / HTTP/1.1") + "GET /next"), "{GET h /}<end>GET /next");
}

TEST(Section2Message, WhatIsNotHttpIsRefusedWithoutWaitingForALine) {
  EXPECT_EQ(Read("\x16\x03\x01"), "<400>");
}

TEST(Section2Version, AHigherMinorIsServedAndAnotherMajorIsNot) {
  EXPECT_EQ(Read(Line("GET / HTTP/1.9")), "{GET h /}<end>");
  EXPECT_EQ(Read(Line("GET / HTTP/2.0")), "<505>");
  for (const char* version : {"http/1.1", "HTTP/1", "HTTP/1.10", "HTTP/1,1", "HTTP/a.b"}) {
    EXPECT_EQ(Read(Line("GET / "s + version)), "<400>") << version;
  }
}

TEST(Section3RequestLine, HasThreePartsAndSingleSpaces) {
  for (const char* line : {"GET /", "GET  / HTTP/1.1", "GET /  HTTP/1.1", "GET\t/ HTTP/1.1",
                           " GET / HTTP/1.1", "GET / HTTP/1.1 ", "GET /a b HTTP/1.1",
                           "GET  HTTP/1.1", "G(T / HTTP/1.1", "GET /\x01 HTTP/1.1"}) {
    EXPECT_EQ(Read(Line(line)), "<400>") << line;
  }
}

TEST(Section3RequestLine, MethodAndTargetPassByteForByte) {
  EXPECT_EQ(Read(Line("m-Search /a%2Fb//../c?d=%zz HTTP/1.1")),
            "{m-Search h /a%2Fb//../c?d=%zz}<end>");
}

TEST(Section3Target, AnAbsoluteOneOverridesHost) {
  EXPECT_EQ(Read(Line("GET HTTP://a:80/b?c HTTP/1.1")), "{GET a:80 /b?c}<end>");
  EXPECT_EQ(Read(Line("GET https://[::1] HTTP/1.1")), "{GET [::1] /}<end>");
  EXPECT_EQ(Read(Line("GET http://a?c HTTP/1.1")), "{GET a /?c}<end>");
}

TEST(Section3Target, ALongQueryAfterNoPathIsKeptWhole) {
  const std::string query = "?" + std::string(900, 'q');
  EXPECT_EQ(ReadWhole(Line("GET http://a" + query + " HTTP/1.1")), "{GET a /" + query + "}<end>");
}

TEST(Section3Target, AnAsteriskIsForOptionsAlone) {
  EXPECT_EQ(Read(Line("OPTIONS * HTTP/1.1")), "{OPTIONS h *}<end>");
  EXPECT_EQ(Read(Line("OPTIONS http://a HTTP/1.1")), "{OPTIONS a *}<end>");
  EXPECT_EQ(Read(Line("GET * HTTP/1.1")), "<400>");
}

TEST(Section3Target, OtherFormsAreRefused) {
  for (const char* target : {"a", "a:80", "ftp://a/", "http:///b", "http://user@a/"}) {
    EXPECT_EQ(Read(Line("GET "s + target + " HTTP/1.1")), "<400>") << target;
  }
  EXPECT_EQ(Read(Line("CONNECT a:443 HTTP/1.1")), "<501>");
}

TEST(Section3Host, Http11NeedsExactlyOneValidHost) {
  EXPECT_EQ(Read("GET / HTTP/1.1\r\n\r\n"), "<400>");
  EXPECT_EQ(Read(Post("host: h")), "<400>");
  EXPECT_EQ(Read("GET / HTTP/1.1\r\nHost: a/b\r\n\r\n"), "<400>");
  EXPECT_EQ(Read("GET / HTTP/1.0\r\n\r\n"), "{GET  /}<end>");
}

TEST(Section4StatusLine, TheReasonIsOptional) {
  EXPECT_EQ(Read("HTTP/1.1 204 Nothing here\r\n\r\n", kResponse), "{204 Nothing here}<end>");
  EXPECT_EQ(Read("HTTP/1.1 204 \r\n\r\n", kResponse), "{204 }<end>");
  EXPECT_EQ(Read("HTTP/1.0 204\r\n\r\n", kResponse), "{204 }<end>");
}

TEST(Section4StatusLine, TheCodeIsThreeDigitsFromOneHundred) {
  for (const char* line : {"HTTP", "HTTP/1.1", "HTTP/1.1 20", "HTTP/1.1 2000", "HTTP/1.1 099 A",
                           "HTTP/1.1 +20 A", "HTTP/1.1  200", "HTTP/2.0 200 OK", "<html>"}) {
    EXPECT_EQ(Read(line + "\r\n\r\n"s, kResponse), "<502>") << line;
  }
}

TEST(Section5Fields, KeepTheirSpellingAndOrderAndLoseOuterBlanks) {
  EXPECT_EQ(Read(Post("X-API-Key:\t a\t: b \r\nb:\r\nX-API-Key:\xe9")),
            "{POST h /|X-API-Key=a\t: b|b=|X-API-Key=\xe9}<end>");
}

TEST(Section5Fields, ANameIsATokenWithNothingBeforeItsColon) {
  for (const char* field : {"A : b", "A\t: b", ": b", "A", "A b: c", "\xc3\x84: b"}) {
    EXPECT_EQ(Read(Post(field)), "<400>") << field;
  }
}

TEST(Section5Fields, BlanksBeforeTheColonAreRemovedFromAResponse) {
  Chain input("HTTP/1.1 204 No Content\r\nA \t: b\r\n\r\n");
  MessageReader reader(MessageKind::kResponse);
  ASSERT_EQ(reader.Next(input, false, {1024, 8}).type, MessageReader::Event::Type::kHead);
  const HeadPtr head = reader.TakeHead();
  EXPECT_EQ(head->View(head->fields().front().name), "A");
  EXPECT_EQ(head->View(head->fields().front().value), "b");
}

TEST(Section5Fields, FoldingAndNulAreRefused) {
  EXPECT_EQ(Read(Post("A: b\r\n c")), "<400>");
  EXPECT_EQ(Read("GET / HTTP/1.1\r\n Host: h\r\n\r\n"), "<400>");
  EXPECT_EQ(Read(Post("A: b\0c"s)), "<400>");
}

TEST(Section6Length, TheBodyIsThatManyBytes) {
  EXPECT_EQ(Read(Post("Content-Length: 05") + "hellonext"),
            "{POST h /|Content-Length=05}hello<end>next");
  EXPECT_EQ(Read(Post("Content-Length: 0") + "next"), "{POST h /|Content-Length=0}<end>next");
}

TEST(Section6Length, ALengthOverFourGibibytesIsNotCutDown) {
  EXPECT_EQ(Read(Post("Content-Length: 4294967297") + "ab"),
            "{POST h /|Content-Length=4294967297}ab");
}

TEST(Section6Length, MayRepeatOnlyWithOneValue) {
  EXPECT_EQ(Read(Post("Content-Length: 1, 1") + "a"), "{POST h /|Content-Length=1, 1}a<end>");
  EXPECT_EQ(Read(Post("Content-Length: 1, 2")), "<400>");
  EXPECT_EQ(Read(Post("Content-Length: 0\r\nContent-Length: 2")), "<400>");
}

TEST(Section6Length, MustBeANumber) {
  for (const char* value : {"", "-1", "+1", "0x1", "1 1", ",1", "18446744073709551617"}) {
    EXPECT_EQ(Read(Post("Content-Length: "s + value)), "<400>") << value;
  }
}

TEST(Section6Coding, ChunkedWithALengthIsRefusedInBothDirections) {
  const std::string fields = "Content-Length: 0\r\nTransfer-Encoding: chunked";
  EXPECT_EQ(Read(Post(fields)), "<400>");
  EXPECT_EQ(Read("HTTP/1.1 200 OK\r\n" + fields + "\r\n\r\n", kResponse), "<502>");
}

TEST(Section6Coding, MustBeChunkedOnceAndLast) {
  for (const char* value : {"", "identity", "xchunked", "chunked, gzip", "chunked, chunked",
                            "\vchunked", "chunked\r\nTransfer-Encoding: chunked"}) {
    EXPECT_EQ(Read(Post("Transfer-Encoding: "s + value)), "<400>") << value;
  }
  EXPECT_EQ(Read(Post("Transfer-Encoding: gzip, chunked")), "<501>");
  EXPECT_EQ(Read(Post("transfer-encoding: CHUNKED") + "0\r\n\r\n"), "{POST h /}<end>");
}

TEST(Section6Coding, IsRefusedInHttp10) {
  EXPECT_EQ(Read("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"), "<400>");
}

TEST(Section6Response, WithNoFramingEndsAtTheClose) {
  const std::string response = "HTTP/1.1 200 OK\r\n\r\nbody";
  EXPECT_EQ(Read(response, kResponse), "{200 OK}body");
  EXPECT_EQ(Read(response, kResponseThenClose), "{200 OK}body<end>");
  EXPECT_FALSE(EnvelopeOf(response, kResponse).keep_alive);
}

TEST(Section6Response, ToHeadOrWith304HasNoBodyWhateverItsFieldsSay) {
  EXPECT_EQ(Read("HTTP/1.1 304 A\r\nTransfer-Encoding: chunked\r\n\r\n", kResponse),
            "{304 A}<end>");
  EXPECT_EQ(Read("HTTP/1.1 200 A\r\nContent-Length: 5\r\n\r\n",
                 {.kind = MessageKind::kResponse, .to_head_request = true}),
            "{200 A|Content-Length=5}<end>");
}

TEST(Section6Response, InterimHeadsComeFirstAndLendTheFinalOneNothing) {
  EXPECT_EQ(Read("HTTP/1.1 100 A\r\nContent-Length: 1\r\n\r\nHTTP/1.1 103 B\r\nLink: c\r\n\r\n"
                 "HTTP/1.1 200 C\r\nContent-Length: 2\r\n\r\nok",
                 kResponse),
            "{100 A|Content-Length=1}{103 B|Link=c}{200 C|Content-Length=2}ok<end>");
}

TEST(Section6Response, ASwitchOfProtocolsThatNobodyAskedForIsRefused) {
  EXPECT_EQ(Read("HTTP/1.1 101 A\r\nUpgrade: b\r\n\r\n", kResponse), "<502>");
}

TEST(Section7Chunks, AreJoinedAndLoseTheirExtensions) {
  EXPECT_EQ(Read(Chunked("00A ;a=\"b\"\r\n0123456789\r\nb\r\n0\r\n\r\nabcdef\r\n00;c\r\n\r\nnext")),
            "{POST h /}01234567890\r\n\r\nabcdef<end>next");
}

TEST(Section7Chunks, ASizeIsHexadecimalAndFitsSixtyThreeBits) {
  for (const char* line : {"", " 1", "+1", "-1", "0x1", "1 1", "g", "1_0", "8000000000000000",
                           "10000000000000001", "1;\x01"}) {
    EXPECT_EQ(Read(Chunked(line + "\r\na\r\n"s)), "{POST h /}<400>") << line;
  }
  EXPECT_EQ(Read(Chunked("7fffffffffffffff\r\na")), "{POST h /}a");
}

TEST(Section7Chunks, FramingEndsOnlyInCrLf) {
  for (const char* body : {"1\na", "1\ra", "1;x\na"}) {
    EXPECT_EQ(Read(Chunked(body)), "{POST h /}<400>") << body;
  }
  for (const char* body : {"1\r\na\n0", "1\r\na\r0", "1\r\nab\r\n"}) {
    EXPECT_EQ(Read(Chunked(body)), "{POST h /}a<400>") << body;
  }
}

TEST(Section7Chunks, AnEndlessSizeLineIsRefused) {
  EXPECT_EQ(ReadWhole(Chunked("1;" + std::string(5000, 'x'))), "{POST h /}<400>");
  EXPECT_EQ(ReadWhole(Chunked(std::string(5000, '0'))), "{POST h /}<400>");
}

TEST(Section7Trailers, ArriveWithoutFieldsThatFrameRouteOrVouch) {
  EXPECT_EQ(Read(Chunked("1\r\na\r\n0\r\nContent-Length: 9\r\nDigest: b\r\nX-Forwarded-For: c\r\n"
                         "Transfer-Encoding: chunked\r\n\r\nnext")),
            "{POST h /}a{|Digest=b}<end>next");
}

TEST(Section7Trailers, EndOnlyInCrLf) {
  EXPECT_EQ(Read(Chunked("0\r\n\nnext")), "{POST h /}<400>");
  EXPECT_EQ(Read(Chunked("0\r\nA: b\n\r\n")), "{POST h /}<400>");
}

TEST(Section7Trailers, ARequestCannotHideAmongThem) {
  EXPECT_EQ(Read(Chunked("0\r\nGET /admin HTTP/1.1\r\n\r\n")), "{POST h /}<400>");
}

TEST(Section8Incomplete, NoPrefixOfAMessagePassesForAWholeOne) {
  for (const char* rest : {"Content-Length: 4\r\n\r\nbody",
                           "Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\nA: b\r\n\r\n"}) {
    const std::string response = "HTTP/1.1 100 A\r\n\r\nHTTP/1.1 200 OK\r\n"s + rest;
    const std::string request = "PUT / HTTP/1.1\r\nHost: h\r\n"s + rest;
    for (size_t size = 0; size < response.size(); ++size) {
      EXPECT_TRUE(ReadWhole(response.substr(0, size), kResponseThenClose).ends_with("<502>"));
    }
    for (size_t size = 0; size < request.size(); ++size) {
      EXPECT_TRUE(ReadWhole(request.substr(0, size), {.then_closed = true}).ends_with("<400>"));
    }
    EXPECT_TRUE(Read(response, kResponseThenClose).ends_with("<end>"));
  }
}

TEST(Section9Persistence, FollowsTheVersionAndTheConnectionField) {
  EXPECT_TRUE(EnvelopeOf(Line("GET / HTTP/1.1")).keep_alive);
  EXPECT_FALSE(EnvelopeOf(Line("GET / HTTP/1.0")).keep_alive);
  EXPECT_TRUE(EnvelopeOf(Line("GET / HTTP/1.0\r\nConnection: Keep-Alive")).keep_alive);
  EXPECT_FALSE(EnvelopeOf(Post("Connection: a, CLOSE\r\nConnection: keep-alive")).keep_alive);
}

TEST(Section9Persistence, AnAnnouncedIdleTimeoutIsRead) {
  const std::string response = "HTTP/1.1 204 A\r\nKeep-Alive: max=9, timeout=5\r\n\r\n";
  EXPECT_EQ(EnvelopeOf(response, kResponse).keep_alive_seconds, 5);
}

// RFC 9110 §7.6.1.
TEST(HopByHop, FieldsGoWithThoseThatConnectionNames) {
  EXPECT_EQ(Read(Post("A: 1\r\nB: 2\r\nConnection: a\r\nKeep-Alive: c\r\nTE: d\r\nUpgrade: e\r\n"
                      "Proxy-Connection: f")),
            "{POST h /|B=2}<end>");
}

TEST(HopByHop, ConnectionCannotTakeAwayTheLength) {
  EXPECT_EQ(Read(Post("Connection: content-length\r\nContent-Length: 1") + "a"),
            "{POST h /|Content-Length=1}a<end>");
}

// RFC 7540 §3.2.
TEST(UpgradeToH2c, NeedsTheConnectionOptionAndOneSettingsField) {
  const std::string upgrade = "Upgrade: h2c\r\nHTTP2-Settings: AA";
  const std::string option = "\r\nConnection: Upgrade, HTTP2-Settings";
  EXPECT_TRUE(EnvelopeOf(Post(upgrade + option)).h2c_settings);
  EXPECT_FALSE(EnvelopeOf(Post(upgrade)).h2c_settings);
  EXPECT_FALSE(EnvelopeOf(Post("Upgrade: h2c" + option)).h2c_settings);
  EXPECT_FALSE(EnvelopeOf(Post(upgrade + option + "\r\nHTTP2-Settings: AA")).h2c_settings);
}

TEST(Limits, AHeadMayFillThemExactly) {
  const std::string head = Post("A: b");
  EXPECT_EQ(Read(head + "next", {.limits = {head.size(), 2}}), "{POST h /|A=b}<end>next");
  EXPECT_EQ(Read(head, {.limits = {head.size() - 1, 2}}), "<431>");
  EXPECT_EQ(Read(head, {.limits = {head.size(), 1}}), "<431>");
}

TEST(Limits, ApplyBeforeALineEnds) {
  const std::string endless(200, 'a');
  EXPECT_EQ(Read("GET /" + endless, {.limits = {100, 9}}), "<414>");
  EXPECT_EQ(Read(Chunked("0\r\nA: " + endless), {.limits = {100, 9}}), "{POST h /}<431>");
  EXPECT_EQ(Read("HTTP/1.1 200 " + endless, {.kind = MessageKind::kResponse, .limits = {100, 9}}),
            "<502>");
}

TEST(DamagedInput, ReadsTheSameHoweverItArrives) {
  const std::string alphabet = "\r\n\0 \t:;,0a/\xff"s;
  const std::string request =
      "PUT http://a?b HTTP/1.1\r\nHost: h\r\nConnection: c, d\r\nC: e\r\n"
      "Transfer-Encoding: chunked\r\n\r\n2;f\r\nab\r\n0\r\nG: h\r\n\r\n";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = request;
    for (uint32_t edits = 1 + random() % 2; edits > 0; --edits) {
      const size_t at = random() % damaged.size();
      const size_t removed = random() % 2;
      const size_t added = random() % 2;
      damaged.replace(at, removed, added, alphabet[random() % alphabet.size()]);
    }
    ASSERT_EQ(ReadInPieces(damaged, {}, 0, 1 + round % 7), ReadWhole(damaged)) << damaged;
  }
}

}  // namespace
}  // namespace outrider::http1
