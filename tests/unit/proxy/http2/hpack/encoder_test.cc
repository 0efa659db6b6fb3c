#include "proxy/http2/hpack/encoder.h"

#include <gtest/gtest.h>

#include "proxy/http2/hpack/static_table.h"
#include "tests/unit/proxy/http2/hpack/blocks.h"

namespace outrider::hpack {
namespace {

class EncoderTest : public testing::Test {
 protected:
  // Returns the block, having checked that it decodes to `fields`.
  std::string Send(const Fields& fields) {
    std::string block = EncodeBlock(encoder_, fields);
    EXPECT_EQ(DecodeBlock(decoder_, block), fields);
    return block;
  }

  void SetTableSize(uint32_t size) {
    encoder_.SetPeerMaxTableSize(size);
    decoder_.SetMaxTableSize(size);
  }

  Encoder encoder_;
  Decoder decoder_;
};

TEST_F(EncoderTest, AStaticEntryTakesOneByte) {
  for (uint32_t index = 1; index < kFirstDynamicIndex; ++index) {
    const auto& [name, value] = kStaticTable[index];
    if (name.ends_with("authorization") || name.ends_with("cookie")) continue;
    EXPECT_EQ(Send({{std::string(name), std::string(value)}}),
              std::string(1, static_cast<char>(0x80 | index)));
  }
}

TEST_F(EncoderTest, AFieldIsPlainThenIndexedInHuffmanThenOneByte) {
  const Fields fields = {{":authority", "www.example.com"}};
  EXPECT_EQ(Send(fields), FromHex("010f") + "www.example.com");
  EXPECT_EQ(Send(fields), FromHex("418cf1e3c2e5f23a6ba0ab90f4ff"));
  EXPECT_EQ(Send(fields), FromHex("be"));
}

TEST_F(EncoderTest, HuffmanIsNotUsedWhereItIsLonger) {
  Send({{"etag", "{}"}});
  EXPECT_EQ(Send({{"etag", "{}"}}), FromHex("6202") + "{}");
}

TEST_F(EncoderTest, ValuesThatDoNotRepeatLeaveTheTableToThoseThatDo) {
  const Fields steady = {{"server", "gunicorn"}, {"x-tenant", "blue"}};
  for (int i = 0; i < 1000; ++i) {
    Send({{"x-request-id", "8f14e45f-ceea-" + std::to_string(i)}, {"etag", std::to_string(i)}});
    const size_t size = Send(steady).size();
    ASSERT_EQ(size == steady.size(), i >= 2) << i;
  }
  EXPECT_LT(decoder_.table_size(), 512);
}

TEST_F(EncoderTest, FieldsThatDifferOnlyWhereTheTagDoesNotLookStayApart) {
  const std::string padding(20, '-');
  for (int round = 0; round < 3; ++round) {
    for (const char* middle : {"a", "b"}) Send({{"x", padding + middle + padding + padding}});
  }
  EXPECT_EQ(decoder_.table_size(), 2 * (32 + 1 + 61));
}

TEST_F(EncoderTest, CredentialsAndShortCookiesAreNeverIndexed) {
  const Fields secrets = {{"authorization", "Bearer " + std::string(50, 't')},
                          {"proxy-authorization", "Basic dTpw"},
                          {"cookie", "session=1234"},
                          {"set-cookie", "session=1234; Path=/; HttpOnly; Secure"}};
  for (int round = 0; round < 3; ++round) {
    for (const auto& field : secrets) EXPECT_TRUE(kLiteralNeverIndexed.Starts(Send({field})[0]));
  }
  EXPECT_EQ(decoder_.table_size(), 0);
}

TEST_F(EncoderTest, ALongCookieIsIndexed) {
  const Fields fields = {{"cookie", "session=0123456789abcdef"}};
  Send(fields);
  Send(fields);
  EXPECT_EQ(Send(fields), FromHex("be"));
}

TEST_F(EncoderTest, AnyFieldCanBeMarkedNeverIndexed) {
  std::array<char, 64> room;
  EXPECT_EQ(
      std::string(room.data(), Encoder::EncodeNeverIndexed("password", "secret", room.data())),
      FromHex("100870617373776f726406736563726574"));
}

TEST_F(EncoderTest, AFieldOverHalfTheTableIsNotIndexed) {
  for (int round = 0; round < 3; ++round) Send({{"x", std::string(2016, 'v')}});
  EXPECT_EQ(decoder_.table_size(), 0);
  for (int round = 0; round < 3; ++round) Send({{"x", std::string(2015, 'v')}});
  EXPECT_EQ(decoder_.table_size(), 2048);
}

TEST_F(EncoderTest, AnnouncesTheLowestSizeAndThenTheLastOnce) {
  for (const uint32_t size : {2000, 1337, 8192}) SetTableSize(size);
  EXPECT_EQ(Send({}), FromHex("3f9a0a3fe11f"));
  EXPECT_EQ(Send({}), "");
}

TEST_F(EncoderTest, AnnouncesNothingWhenThePeerOffersMoreThanItUses) {
  SetTableSize(65536);
  EXPECT_EQ(Send({}), "");
}

TEST_F(EncoderTest, ForgetsItsEntriesWhenThePeerAllowsNoTable) {
  const Fields fields = {{"server", "node"}};
  Send(fields);
  Send(fields);
  SetTableSize(0);
  EXPECT_EQ(Send(fields), FromHex("200f2704") + "node");
  EXPECT_EQ(Send(fields), FromHex("0f2704") + "node");
}

}  // namespace
}  // namespace outrider::hpack
