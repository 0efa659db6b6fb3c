#include "proxy/http2/hpack/decoder.h"

#include <gmock/gmock.h>

#include <set>

#include "proxy/http2/hpack/huffman.h"
#include "tests/unit/proxy/http2/hpack/blocks.h"

namespace outrider::hpack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string ErrorOf(const std::string& block, Decoder decoder = {}) {
  EXPECT_FALSE(decoder.Decode(block, [](auto, auto) {}));
  return std::string(decoder.error());
}

void ExpectBlock(Decoder& decoder, const std::string& hex, const Fields& fields,
                 size_t table_size) {
  EXPECT_EQ(DecodeBlock(decoder, FromHex(hex)), fields);
  EXPECT_EQ(decoder.table_size(), table_size);
}

void ExpectTheThreeRequests(const std::array<std::string, 3>& hex) {
  Decoder decoder;
  Fields fields = {
      {":method", "GET"}, {":scheme", "http"}, {":path", "/"}, {":authority", "www.example.com"}};
  ExpectBlock(decoder, hex[0], fields, 57);
  fields.emplace_back("cache-control", "no-cache");
  ExpectBlock(decoder, hex[1], fields, 110);
  fields[1].second = "https";
  fields[2].second = "/index.html";
  fields[4] = {"custom-key", "custom-value"};
  ExpectBlock(decoder, hex[2], fields, 164);
}

void ExpectTheThreeResponses(const std::array<std::string, 3>& hex) {
  Decoder decoder;
  ExpectBlock(decoder, "3fe101", {}, 0);  // The examples' table has 256 bytes.
  Fields fields = {{":status", "302"},
                   {"cache-control", "private"},
                   {"date", "Mon, 21 Oct 2013 20:13:21 GMT"},
                   {"location", "https://www.example.com"}};
  ExpectBlock(decoder, hex[0], fields, 222);
  fields[0].second = "307";
  ExpectBlock(decoder, hex[1], fields, 222);
  fields[0].second = "200";
  fields[2].second = "Mon, 21 Oct 2013 20:13:22 GMT";
  fields.emplace_back("content-encoding", "gzip");
  fields.emplace_back("set-cookie", "foo=ASDJKHQKBZXOQWEOPIUAXQWEOIU; max-age=3600; version=1");
  ExpectBlock(decoder, hex[2], fields, 215);
}

TEST(Rfc7541AppendixC, EachRepresentationDecodes) {
  Decoder decoder;
  ExpectBlock(decoder, "040c2f73616d706c652f70617468", {{":path", "/sample/path"}}, 0);
  ExpectBlock(decoder, "100870617373776f726406736563726574", {{"password", "secret"}}, 0);
  ExpectBlock(decoder, "82", {{":method", "GET"}}, 0);
  ExpectBlock(decoder, "400a637573746f6d2d6b65790d637573746f6d2d686561646572",
              {{"custom-key", "custom-header"}}, 55);
}

TEST(Rfc7541AppendixC, PlainRequestsDecode) {
  ExpectTheThreeRequests({"828684410f7777772e6578616d706c652e636f6d",
                          "828684be58086e6f2d6361636865",
                          "828785bf400a637573746f6d2d6b65790c637573746f6d2d76616c7565"});
}

TEST(Rfc7541AppendixC, HuffmanRequestsDecode) {
  ExpectTheThreeRequests({"828684418cf1e3c2e5f23a6ba0ab90f4ff", "828684be5886a8eb10649cbf",
                          "828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf"});
}

TEST(Rfc7541AppendixC, PlainResponsesDecodeAndEvict) {
  ExpectTheThreeResponses(
      {"4803333032580770726976617465611d4d6f6e2c203231204f637420323031332032303a31333a323120474d54"
       "6e1768747470733a2f2f7777772e6578616d706c652e636f6d",
       "4803333037c1c0bf",
       "88c1611d4d6f6e2c203231204f637420323031332032303a31333a323220474d54c05a04677a69707738666f6f"
       "3d4153444a4b48514b425a584f5157454f50495541585157454f49553b206d61782d6167653d333630303b2076"
       "657273696f6e3d31"});
}

TEST(Rfc7541AppendixC, HuffmanResponsesDecodeAndEvict) {
  ExpectTheThreeResponses(
      {"488264025885aec3771a4b6196d07abe941054d444a8200595040b8166e082a62d1bff6e919d29ad171863c78f"
       "0b97c8e9ae82ae43d3",
       "4883640effc1c0bf",
       "88c16196d07abe941054d444a8200595040b8166e084a62d1bffc05a839bd9ab77ad94e7821dd7f2e6c7b335df"
       "dfcd5b3960d5af27087f3672c1ab270fb5291f9587316065c003ed4ee5b1063d5007"});
}

TEST(Decoder, RefusesAnIndexOutsideTheTables) {
  for (const char* hex : {"80", "be", "7e00", "0f2f00", "ff00", "ff80ffffff0f", "400000bf"}) {
    EXPECT_THAT(ErrorOf(FromHex(hex)), HasSubstr("no table entry")) << hex;
  }
}

TEST(Decoder, RefusesAnIntegerOverThirtyTwoBits) {
  for (const char* hex : {"ff81ffffff0f", "ff808080808000", "3fffffffffff01", "007fffffffff7f00"}) {
    EXPECT_THAT(ErrorOf(FromHex(hex)), HasSubstr("32 bits")) << hex;
  }
}

TEST(Decoder, RefusesAnInstructionCutAnywhere) {
  const std::string whole = FromHex("408825a849e95ba97d7f7f8101") + std::string(256, 'v');
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(ErrorOf(whole.substr(0, size)), HasSubstr("ends inside")) << size;
  }
  Decoder decoder;
  EXPECT_EQ(DecodeBlock(decoder, whole), Fields({{"custom-key", std::string(256, 'v')}}));
}

TEST(Decoder, RefusesEosAndWrongPadding) {
  // Zeros as padding, eight bits of it, eleven, EOS alone, and EOS between two symbols.
  for (const char* hex : {"018118", "0181ff", "01821fff", "0184ffffffff", "01851fffffffe3"}) {
    EXPECT_THAT(ErrorOf(FromHex(hex)), HasSubstr("Huffman")) << hex;
  }
}

TEST(Decoder, RefusesASizeUpdateAboveTheSetting) {
  EXPECT_THAT(ErrorOf(FromHex("3fe21f")), HasSubstr("exceeds SETTINGS"));
  Decoder decoder;
  decoder.SetMaxTableSize(4097);
  ExpectBlock(decoder, "3fe21f", {}, 0);
}

TEST(Decoder, RefusesASizeUpdateAfterAField) {
  EXPECT_THAT(ErrorOf(FromHex("8220")), HasSubstr("after a field"));
}

TEST(Decoder, RequiresAnUpdateToTheLowestSettingSinceTheLastBlock) {
  const auto after_a_dip = [] {
    Decoder decoder;
    decoder.SetMaxTableSize(10);
    decoder.SetMaxTableSize(4096);
    return decoder;
  };
  EXPECT_THAT(ErrorOf(FromHex("82"), after_a_dip()), HasSubstr("was lowered"));
  EXPECT_THAT(ErrorOf(FromHex("2b82"), after_a_dip()), HasSubstr("was lowered"));
  Decoder decoder = after_a_dip();
  ExpectBlock(decoder, "2a3fe11f82", {{":method", "GET"}}, 0);
  ExpectBlock(decoder, "82", {{":method", "GET"}}, 0);
}

TEST(Decoder, NeedsNoUpdateWhenTheTableAlreadyFitsALoweredSetting) {
  Decoder decoder;
  ExpectBlock(decoder, "2a", {}, 0);
  decoder.SetMaxTableSize(100);
  ExpectBlock(decoder, "82", {{":method", "GET"}}, 0);
}

TEST(Decoder, AnEntryLargerThanTheTableEmptiesItAndIsStillDelivered) {
  Decoder decoder;
  ExpectBlock(decoder, "3f034001610162", {{"a", "b"}}, 34);
  ExpectBlock(decoder, "7e026363", {{"a", "cc"}}, 0);
}

TEST(Decoder, AnEntryMayTakeItsNameFromTheOneItEvicts) {
  Decoder decoder;
  ExpectBlock(decoder, "3f0940046e616d6500", {{"name", ""}}, 36);
  for (int round = 0; round < 20; ++round) {
    ExpectBlock(decoder, "7e0176be", {{"name", "v"}, {"name", "v"}}, 37);
  }
}

TEST(Decoder, TakesEmptyNamesAndValues) {
  Decoder decoder;
  ExpectBlock(decoder, "400000be7e80", {{"", ""}, {"", ""}, {"", ""}}, 64);
}

TEST(Decoder, SaysWhichFieldsCameAsNeverIndexed) {
  Decoder decoder;
  std::vector<bool> marks;
  ASSERT_TRUE(decoder.Decode(FromHex("1101618211016101016141016b"),
                             [&](auto, auto) { marks.push_back(decoder.never_indexed()); }));
  EXPECT_THAT(marks, ElementsAre(true, false, true, false, false));
}

TEST(Decoder, DoesNotCopyALargeEntryThatIsNamedManyTimes) {
  Decoder decoder;
  const std::string block = FromHex("417fa11e") + std::string(4000, 'v') + std::string(999, '\xbe');
  std::set<const char*> places;
  size_t total = 0;
  ASSERT_TRUE(decoder.Decode(block, [&](auto, std::string_view value) {
    places.insert(value.data());
    total += value.size();
  }));
  EXPECT_EQ(total, 4000 * 1000);
  EXPECT_EQ(places.size(), 1);
}

TEST(Decoder, LimitsHowOftenOnlyALongNameIsCopiedIntoTheTable) {
  std::string copies;
  for (int i = 0; i < 5000; ++i) copies += FromHex("7e00");
  EXPECT_THAT(ErrorOf(FromHex("407fa11e") + std::string(4000, 'n') + '\0' + copies),
              HasSubstr("too often"));
  Decoder decoder;
  const std::string block = FromHex("407f01") + std::string(128, 'n') + '\0' + copies;
  EXPECT_EQ(DecodeBlock(decoder, block).size(), 5001);
}

TEST(Huffman, EveryPairOfBytesSurvivesAtEveryBitOffset) {
  for (int pair = 0; pair < 1 << 16; ++pair) {
    std::string text(pair % 11, 'a');
    text += {static_cast<char>(pair >> 8), static_cast<char>(pair)};
    std::vector<char> encoded(HuffmanSize(text));
    ASSERT_EQ(HuffmanEncode(text, encoded.data()), encoded.data() + encoded.size());
    std::vector<char> room(HuffmanDecodingRoom(encoded.size()));
    char* end = HuffmanDecode({encoded.data(), encoded.size()}, room.data());
    ASSERT_NE(end, nullptr) << pair;
    ASSERT_EQ(std::string(room.data(), end), text);
  }
}

TEST(DecodePart, ABlockInThreePartsCutAnywhereGivesTheSameFieldsAndTable) {
  // Two size updates, then RFC 7541 C.4.1 and the literal of C.4.3.
  const std::string block = FromHex(
      "203fe11f828684418cf1e3c2e5f23a6ba0ab90f4ff408825a849e95ba97d7f8925a849e95bb8e8b4bfbe");
  Decoder whole;
  const Fields expected = DecodeBlock(whole, block);
  for (size_t first = 0; first <= block.size(); ++first) {
    for (size_t second = first; second <= block.size(); ++second) {
      Decoder decoder;
      Fields fields;
      const auto add = [&](auto name, auto value) { fields.emplace_back(name, value); };
      size_t done = decoder.DecodePart(block.substr(0, first), add).value();
      done += decoder.DecodePart(block.substr(done, second - done), add).value();
      ASSERT_TRUE(decoder.Decode(block.substr(done), add));
      ASSERT_EQ(fields, expected);
      ASSERT_EQ(decoder.table_size(), whole.table_size());
    }
  }
}

TEST(DecodePart, APartIsHeldToTheRulesOfItsBlock) {
  const auto ignore = [](auto, auto) {};
  EXPECT_FALSE(Decoder().DecodePart(FromHex("82be"), ignore));
  Decoder decoder;
  EXPECT_EQ(decoder.DecodePart(FromHex("82"), ignore), 1);
  EXPECT_THAT(ErrorOf(FromHex("20"), std::move(decoder)), HasSubstr("after a field"));
}

TEST(DecoderTest, ASinkThatAbandonsItsBlockGetsNoMoreFields) {
  Decoder decoder;
  int fields = 0;
  EXPECT_TRUE(decoder.Decode(std::string(100, '\x82'), [&](std::string_view, std::string_view) {
    if (++fields == 3) decoder.Abandon();
  }));
  EXPECT_EQ(fields, 3);
}

}  // namespace
}  // namespace outrider::hpack
