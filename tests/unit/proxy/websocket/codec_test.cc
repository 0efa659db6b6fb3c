#include <gtest/gtest.h>

#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proxy/websocket/deflate.h"
#include "proxy/websocket/frame_reader.h"
#include "proxy/websocket/negotiation.h"

namespace outrider::websocket {
namespace {

using namespace std::string_literals;
using Result = FrameReader::Result;

constexpr MaskingKey kKey = {'\x37', '\xfa', '\x21', '\x3d'};

// Of `alphabet` different bytes, so that a small one compresses.
std::string Random(size_t size, unsigned alphabet = 256) {
  std::minstd_rand random(size + 1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() % alphabet);
  return bytes;
}

std::string Written(FrameHeader header, std::string_view payload) {
  Chain from(payload);
  Chain out;
  header.payload_size = payload.size();
  WriteFrame(header, from, out);
  return out.ToString();
}

int64_t BlockBytesInUse() { return BlockPool::Local().usage().in_use_bytes.value(); }

TEST(Mask, MatchesTheDefinitionAtEveryLengthAndSplit) {
  for (size_t size = 0; size <= 150; ++size) {
    const std::string plain = Random(size);
    std::string expected = plain;
    for (size_t at = 0; at < size; ++at) expected[at] ^= kKey[at % 4];
    for (size_t split = 0; split <= size; ++split) {
      std::string masked(size, '\0');
      MaskingKey key = kKey;
      Mask(std::string_view(plain).substr(0, split), key, masked.data());
      Mask(std::string_view(plain).substr(split), key, masked.data() + split);
      ASSERT_EQ(masked, expected) << size << " split at " << split;
    }
  }
}

// RFC 6455 §5.7.
TEST(Frame, IsWrittenAsInTheExamples) {
  EXPECT_EQ(Written({.opcode = Opcode::kText}, "Hello"), "\x81\x05Hello");
  EXPECT_EQ(Written({.opcode = Opcode::kText, .key = kKey}, "Hello"),
            "\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
  EXPECT_EQ(Written({.opcode = Opcode::kText, .fin = false}, "Hel"), "\x01\x03Hel");
  EXPECT_TRUE(Written({.opcode = Opcode::kBinary}, Random(256)).starts_with("\x82\x7e\x01\x00"s));
  EXPECT_TRUE(
      Written({.opcode = Opcode::kBinary}, Random(65536)).starts_with("\x82\x7f\0\0\0\0\0\1\0\0"s));
}

TEST(FrameReader, StartsAFrameOnceItsHeaderIsWholeAtEveryLengthBoundary) {
  for (const size_t size : {0, 1, 125, 126, 127, 65535, 65536}) {
    for (const bool masked : {false, true}) {
      FrameHeader header = {.opcode = Opcode::kBinary};
      if (masked) header.key = kKey;
      const std::string frame = Written(header, Random(size));
      FrameReader reader;
      FrameStart start;
      for (size_t cut = 0; cut < frame.size() - size; ++cut) {
        ASSERT_EQ(reader.Start(frame.substr(0, cut), {masked}, start), Result::kNeedsInput);
      }
      ASSERT_EQ(reader.Start(frame, {masked}, start), Result::kStarted);
      EXPECT_EQ(start.size, frame.size() - size);
      EXPECT_EQ(start.header.key, header.key);
      EXPECT_EQ(reader.Advance(size + 1), size);
      EXPECT_EQ(reader.unread(), 0);
    }
  }
}

TEST(FrameReader, TakesAControlFrameWholeAndUnmasksIt) {
  const std::string payload = Random(kMaxControlPayloadSize);
  const std::string frame = Written({.opcode = Opcode::kPing, .key = kKey}, payload);
  ASSERT_EQ(frame.size(), FrameReader::kMaxStartSize);
  FrameReader reader;
  FrameStart start;
  for (size_t cut = 0; cut < frame.size(); ++cut) {
    ASSERT_EQ(reader.Start(frame.substr(0, cut), {true}, start), Result::kNeedsInput);
  }
  ASSERT_EQ(reader.Start(frame, {true}, start), Result::kStarted);
  EXPECT_EQ(start.control_payload(), payload);
}

TEST(FrameReader, SumsAMessageAcrossFragmentsAndTheControlFramesBetween) {
  FrameReader reader;
  FrameStart start;
  const std::pair<std::string, uint64_t> steps[] = {
      {"\x01\x03", 3}, {"\x89\x01x", 3}, {"\x00\x04"s, 7}, {"\x80\x00"s, 7}, {"\x82\x02", 2}};
  for (const auto& [bytes, size] : steps) {
    ASSERT_EQ(reader.Start(bytes, {false}, start), Result::kStarted);
    EXPECT_EQ(reader.message_size(), size);
    reader.Advance(100);
  }
}

TEST(FrameReader, AllowsOnlyTheReservedBitsThatAnExtensionGives) {
  const auto allows = [](Extensions extensions, std::string_view frame) {
    FrameReader reader;
    FrameStart start;
    if ((frame[0] & 0x0f) == 0) reader.Start("\x01\x00"s, {false, extensions}, start);
    return reader.Start(frame, {false, extensions}, start) == Result::kStarted;
  };
  EXPECT_FALSE(allows(Extensions::kNone, "\xc1\x01"));
  EXPECT_TRUE(allows(Extensions::kDeflate, "\xc1\x01"));
  for (const char* frame : {"\xa1\x01", "\x91\x01", "\xe1\x01", "\xc0\x01", "\xc9\x01x"}) {
    EXPECT_FALSE(allows(Extensions::kDeflate, frame)) << frame;
    EXPECT_TRUE(allows(Extensions::kUnknown, frame)) << frame;
  }
}

TEST(FrameReader, KnowsWhichCloseCodesMayBeSent) {
  std::vector<int> edges;
  for (int code = 0; code < 65536; ++code) {
    const std::string frame = "\x88\x02"s + static_cast<char>(code >> 8) + static_cast<char>(code);
    FrameStart start;
    const bool valid = FrameReader().Start(frame, {false}, start) == Result::kStarted;
    if (valid != (edges.size() % 2 == 1)) edges.push_back(code);
  }
  EXPECT_EQ(edges, (std::vector{1000, 1004, 1007, 1015, 3000, 5000}));
}

// The message that `wire` inflates to, given `piece` bytes and taken `limit` at a time.
std::string Inflated(Inflater& inflater, std::string_view wire, size_t piece = 1 << 20,
                     size_t limit = 1 << 20) {
  std::string message;
  Chain from;
  for (;;) {
    if (from.empty()) {
      from.Append(wire.substr(0, piece));
      wire.remove_prefix(from.size());
    }
    Chain out;
    const Inflater::Result result = inflater.Inflate(from, wire.empty(), out, limit);
    EXPECT_LE(out.size(), limit);
    message += out.ToString();
    if (result == Inflater::Result::kCorrupt) return "corrupt";
    if (result == Inflater::Result::kMessageEnded) return message;
  }
}

std::string Deflated(Deflater& deflater, std::string_view bytes,
                     Deflater::Boundary boundary = Deflater::Boundary::kMessage) {
  Chain from(bytes);
  return deflater.Deflate(from, bytes.size(), boundary).ToString();
}

const std::string kHello = "\xf2\x48\xcd\xc9\xc9\x07\x00"s;
const std::string kHelloAgain = "\xf2\x00\x11\x00\x00"s;

// RFC 7692 §7.2.3.
TEST(Inflater, ReadsEveryExampleAtEverySplitAndThenRefersToIt) {
  for (const std::string& wire :
       {kHello, "\x00\x05\x00\xfa\xffHello\x00"s, "\xf3\x48\xcd\xc9\xc9\x07\x00\x00"s,
        "\xf3\x48\xcd\xc9\xc9\x07\x00"s, "\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00"s}) {
    for (size_t piece = 1; piece <= wire.size(); ++piece) {
      for (const size_t limit : {1, 5, 100}) {
        Inflater inflater({.takeover = true});
        ASSERT_EQ(Inflated(inflater, wire, piece, limit), "Hello");
        ASSERT_EQ(Inflated(inflater, "\x00"s), "");
        ASSERT_EQ(Inflated(inflater, ""), "");
        ASSERT_EQ(Inflated(inflater, kHelloAgain, piece, limit), "Hello");
      }
    }
  }
}

TEST(Inflater, FindsCorruptAndTruncatedMessagesAndReferencesToAForgottenOne) {
  for (const std::string& wire : {"\xff\xff"s, "\x00\x09\x00\xf6\xffHe"s, kHelloAgain}) {
    Inflater inflater({});
    ASSERT_EQ(Inflated(inflater, kHello), "Hello");
    EXPECT_EQ(Inflated(inflater, wire), "corrupt");
  }
}

TEST(Deflater, RefersToEarlierMessagesOnlyWithTakeover) {
  for (const bool takeover : {false, true}) {
    Deflater deflater({.takeover = takeover}, 6);
    EXPECT_EQ(Deflated(deflater, "Hello"), kHello);
    EXPECT_EQ(Deflated(deflater, "Hello"), takeover ? kHelloAgain : kHello);
  }
}

TEST(Deflater, EndsAMessageWhoseLastFragmentIsEmpty) {
  Deflater deflater({}, 1);
  Inflater inflater({});
  std::string wire = Deflated(deflater, "Hello", Deflater::Boundary::kFrame);
  wire += Deflated(deflater, "");
  EXPECT_EQ(Inflated(inflater, wire), "Hello");
}

TEST(Deflate, MessagesSurviveEveryWindowAndHibernationAndLeaveNoState) {
  for (uint8_t bits = 9; bits <= 15; ++bits) {
    for (const bool takeover : {false, true}) {
      Deflater deflater({bits, takeover}, bits - 6);
      Inflater inflater({bits, takeover});
      for (const size_t size : {0, 1, 200, 200, 1024, 40000, 200}) {
        const std::string message = Random(size, bits % 2 == 0 ? 4 : 256);
        deflater.Expect(size);
        std::string wire = Deflated(deflater, message.substr(0, size / 2), {});
        wire += Deflated(deflater, message.substr(size / 2));
        ASSERT_EQ(Inflated(inflater, wire, 999, 1024), message);
        ASSERT_EQ(BlockBytesInUse() > 0, takeover);
        deflater.Hibernate();
        inflater.Hibernate();
        ASSERT_EQ(BlockBytesInUse(), deflater.held() + inflater.held());
        ASSERT_LE(BlockBytesInUse(), takeover ? 2 << bits : 0);
      }
    }
  }
  EXPECT_EQ(BlockBytesInUse(), 0);
}

TEST(Deflater, KeepsItsWindowThroughHibernation) {
  Deflater deflater({.takeover = true}, 6);
  const std::string message = Random(2000);
  EXPECT_GT(Deflated(deflater, message).size(), 2000);
  deflater.Hibernate();
  EXPECT_EQ(deflater.held(), message.size());
  EXPECT_LT(Deflated(deflater, message).size(), 100);
}

constexpr std::string_view kField = "Sec-WebSocket-Extensions";

std::string OnlyValue(const Head& head) {
  return head.fields().empty() ? "" : std::string(head.View(head.fields().front().value));
}

// What is added to "permessage-deflate" in the answer to `offers`.
std::string Answer(std::string_view offers, uint32_t window_bits = 15, bool takeover = true) {
  const HeadPtr request = Head::New();
  request->Add(kField, offers);
  const std::optional<DeflateTerms> terms =
      TakeDeflateOffer(*request, {.compression = WebsocketCompression::kTerminate,
                                  .compression_window_bits = window_bits,
                                  .compression_context_takeover = takeover});
  if (!terms) return "declined";
  const HeadPtr response = Head::New();
  AcceptDeflateOffer(*terms, *response);
  return OnlyValue(*response).substr(std::string_view("permessage-deflate").size());
}

TEST(Negotiation, AgreesToTheNarrowerOfTheOfferAndTheOptions) {
  EXPECT_EQ(Answer("permessage-deflate"), "");
  EXPECT_EQ(Answer("permessage-deflate", 10, false),
            "; server_no_context_takeover; client_no_context_takeover; server_max_window_bits=10");
  EXPECT_EQ(Answer("permessage-deflate; client_max_window_bits", 12),
            "; server_max_window_bits=12; client_max_window_bits=12");
  EXPECT_EQ(Answer("permessage-deflate;server_max_window_bits=15;client_max_window_bits=8"),
            "; server_max_window_bits=15; client_max_window_bits=8");
  EXPECT_EQ(Answer("PerMessage-Deflate ; Server_Max_Window_Bits = \"9\""),
            "; server_max_window_bits=9");
  EXPECT_EQ(Answer("permessage-deflate; client_no_context_takeover"),
            "; client_no_context_takeover");
}

TEST(Negotiation, DeclinesAnOfferThatItCannotKeepAndTakesTheNext) {
  for (const std::string parameters :
       {"server_max_window_bits=8", "server_max_window_bits", "server_max_window_bits=16",
        "client_max_window_bits=7", "client_max_window_bits=010", "client_max_window_bits=", "x",
        "server_no_context_takeover=1", "client_max_window_bits; client_max_window_bits"}) {
    EXPECT_EQ(Answer("permessage-deflate; " + parameters), "declined") << parameters;
    EXPECT_EQ(Answer("permessage-deflate; " + parameters + ", permessage-deflate"), "");
  }
}

TEST(Negotiation, LeavesOtherOffersForTheApplication) {
  const HeadPtr request = Head::New();
  request->Add(kField, R"(a; b="\", permessage-deflate, ", permessage-deflate)");
  request->Add("sec-websocket-extensions", ", c");
  EXPECT_TRUE(TakeDeflateOffer(*request, {.compression = WebsocketCompression::kTerminate}));
  EXPECT_EQ(request->fields().size(), 1);
  EXPECT_EQ(OnlyValue(*request), R"(a; b="\", permessage-deflate, ", c)");
  EXPECT_EQ(AgreedExtensions(*request), Extensions::kUnknown);
}

}  // namespace
}  // namespace outrider::websocket
